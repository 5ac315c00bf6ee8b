"""Checking a transformers Trainer as it runs, and stopping it at the first settled error."""

from __future__ import annotations

import json
import os
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

_STEPS = 20  # at most between two looks
_SHARE = 0.005  # of the time, which more frequent looks may take
_PATIENCE = 0.5  # seconds. A look that takes longer, as at a new save, goes on beside the training.


def guard(trainer: Any, *, stop: bool = True, policy: str | None = None) -> None:
    """Call it on every rank, before `trainer.train()`. The trial is the trainer's `output_dir`.

    Each finding is printed once. At the first settled error the trainer saves and stops, unless `stop` is false.
    Nothing that goes wrong in the checking reaches the job.
    """
    from transformers import TrainerCallback

    trainer.add_callback(type("Guard", (_Guard, TrainerCallback), {})(Path(trainer.args.output_dir), stop, policy))


class _Guard:
    def __init__(self, trial: Path, stop: bool, policy: str | None) -> None:
        from rlverdict.pipeline.live.check import LiveCheck
        from rlverdict.pipeline.live.own_errors import OwnErrors
        from rlverdict.pipeline.plan.request import Request

        self._trial, self._stop, self._errors = trial, stop, OwnErrors()
        self._rows: Path | None = None  # until a training begins
        self._check = LiveCheck(Request.of(trial, policy=policy))
        self._thread = ThreadPoolExecutor(1)
        self._look: Future[bool] | None = None
        self._told: set[str] = set()
        self._next_step, self._next_time = 0, 0.0

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """Each job has a file of its own, and is not stopped for what an earlier one left in the folder."""
        from rlverdict.pipeline.live.own_errors import OwnErrors

        seconds = (time.strftime("%Y%m%d_%H%M%S", time.gmtime(second)) for second in count(int(time.time())))
        files = (self._trial / f"logs/{second}/metrics.jsonl" for second in seconds)
        self._rows = next(file for file in files if not os.path.exists(file))
        self._look, self._told, self._next_step = None, set(), 0
        if state.is_world_process_zero:
            with suppress(Exception):  # the first look says what is wrong
                self._errors = OwnErrors(self._thread.submit(self._check.poll).result(), self._check.files)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if self._rows is None:
            return
        has_failed = state.is_world_process_zero and self._has_failed(self._rows, state.global_step, logs or {})
        if self._stop and dist.is_available() and dist.is_initialized():  # every rank logs, so all of them are here
            dist.broadcast(flag := torch.tensor([int(has_failed)], device=args.device), 0)
            has_failed = bool(flag)
        if self._stop and has_failed and "train_runtime" not in (logs or {}):
            control.should_save = control.should_training_stop = True
            args.save_total_limit = None  # or this save would push out the last good one

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.is_world_process_zero:
            self._thread.submit(self._conclude).result()

    def _has_failed(self, file: Path, step: int, logs: dict[str, Any]) -> bool:
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("a") as rows:
                rows.write(json.dumps({**logs, "step": step, "timestamp": time.time()}, default=str) + "\n")
        except OSError as error:
            self._tell("rows", f"The metrics cannot be written ({error.strerror}), so this job is not checked.")
        if self._look is None and (step >= self._next_step or time.monotonic() >= self._next_time):
            self._next_step, self._look = step + _STEPS, self._thread.submit(self._poll)
            wait([self._look], _PATIENCE)
        if self._look is None or not self._look.done():
            return False
        look, self._look = self._look, None
        return look.result()

    def _poll(self) -> bool:
        began = time.monotonic()
        try:
            verdict = self._check.poll()
            errors = self._errors.of(verdict, self._check.files)
            for finding in (*errors, *verdict.warnings):
                self._tell(
                    f"{finding.rule} {finding.severity}", f"{finding.severity} {finding.rule}: {finding.message}"
                )
            if errors:
                self._check.share(None)
            return bool(errors)
        except Exception as error:
            self._tell("poll", f"The job cannot be checked now ({type(error).__name__}: {error}). It goes on.")
            return False
        finally:
            self._next_time = began + (time.monotonic() - began) / _SHARE

    def _conclude(self) -> None:
        from rlverdict.pipeline import direct

        try:
            verdict = direct.check(self._check.request)
            self._tell("end", f"{verdict.status.upper()}. {verdict.headline} {verdict.what_to_do}")
        except Exception as error:
            self._tell("end", f"No verdict was left ({type(error).__name__}: {error}). Run `rlverdict check`.")

    def _tell(self, topic: str, text: str) -> None:
        from rlverdict.model.text import printable

        if topic not in self._told:
            self._told.add(topic)
            print(f"rlverdict: {printable(text)}", file=sys.stderr, flush=True)
