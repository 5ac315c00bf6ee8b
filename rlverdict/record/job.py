"""One job's rollouts on one rank, as events. `Recorder` and `attach` both drive it."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import torch
import torch.distributed as dist
from torch import Tensor

from rlverdict.client import server
from rlverdict.client.notification import notify
from rlverdict.model.errors import RlverdictError
from rlverdict.record import checksums, engines, identity
from rlverdict.record.folder import warn
from rlverdict.record.log import Log
from rlverdict.record.ring import Ring
from rlverdict.record.tally import Step, Tally
from rlverdict.record.tensors import as_safetensors
from rlverdict.record.terms import Terms
from rlverdict.record.witness import NAME, Witness


class JobRecorder:
    def __init__(
        self, log: Log, ring: Ring, witness: Witness, state: checksums.TrainerState, optimizer: torch.optim.Optimizer
    ) -> None:
        self.log, self._ring, self._witness, self._state, self._optimizer = log, ring, witness, state, optimizer
        self.tally: Tally | None = None  # of the attempt under way
        self.steps = 0
        self._ids: dict[int, int] = {}  # by sample
        self._arrived = torch.zeros(0, dtype=torch.long)
        self._last_ended: int | None = None
        self._hooks = [
            optimizer.register_step_pre_hook(self._as_step_begins),
            optimizer.register_step_post_hook(self.after_step),
        ]

    @property
    def has_started(self) -> bool:
        return self.log.rollout is not None

    def start(
        self, rollout: int, settings: Mapping[str, object], step: int | None = None, note: str | None = None
    ) -> None:
        """Waits for every rank, this once: all that the log has before this moment counts as an earlier job's."""
        log, place = self.log, self.log.place
        self._barrier()
        log.rollout = rollout
        with log.guard("start"):
            cell = f"{place.shape} on {self._witness.table.device.type}".strip()
            facts: dict[str, object] = {
                "cells": place.cells,
                "ranks": place.ranks,
                "cell": cell,
                "step": step,
                "note": note,
            }
            facts["report"] = identity.report(settings) if log.is_main else None
            log.of_main("recorder_start", rollout_id=rollout, table_is_clear=not self._witness.nonzero(), **facts)
        self._barrier()
        with log.guard("take checksums"):
            log.of_rank("recorder_state", rollout_id=rollout, state=self._state.checksums())
        self.send()

    def begin_rollout(self, rollout: int, samples: Sequence[int], tally: Tally) -> None:
        log, ids = self.log, self._ring.allocate(len(samples))
        log.attempt = (log.attempt or 0) + 1 if self.tally and rollout == log.rollout else 0
        log.rollout, self.tally, self._ids = rollout, tally, dict(zip(samples, ids, strict=True))
        with log.guard("begin a rollout"):
            self._witness.take_sent()
            mapping = {"witness_id_to_sample_index": dict(zip(ids, samples, strict=True))}
            log.of_main(
                "witness_allocate_id",
                rollout_id=rollout,
                attempt=log.attempt,
                **mapping,
                counter_after=self._ring.counter,
            )

    def ids_of(self, samples: Tensor) -> Tensor:
        try:
            flat = [-1 if sample == -1 else self._ids[sample] for sample in samples.flatten().tolist()]
        except KeyError as error:
            raise ValueError(f"Sample {error} was not given to begin_rollout.") from None
        ids = torch.frombuffer(array("q", flat), dtype=torch.long) if flat else torch.zeros(0, dtype=torch.long)
        return ids.view(samples.shape)

    def log_advantages(self, ids: Tensor, advantages: Tensor) -> None:
        with self.log.guard("log advantages"):
            by_id: dict[int, list[float]] = {}
            rows = advantages.reshape(ids.numel(), -1).tolist() if ids.numel() else []
            for witness, values in zip(ids.flatten().tolist(), rows, strict=True):
                if witness >= 0:
                    by_id.setdefault(witness, []).extend(values)
            lists = {"advantages": list(by_id.values()), "witness_ids": [[witness] for witness in by_id]}
            self.log.of_attempt("train_advantage_computation", **lists)

    @contextmanager
    def feeding(self, ids: Tensor) -> Iterator[None]:
        """The forward passes inside the block are of these ids."""
        self._witness.follow_clearing()
        self._witness.ids, self._witness.rows_seen = ids, 0
        try:
            yield
        finally:
            self._witness.ids = None

    def count(self, ids: Tensor, terms: Terms, also_owed: Sequence[int] = ()) -> None:
        with self.log.guard("count a batch"):
            if self.tally:
                self.tally.steps[-1].fed += set(ids.flatten().tolist()) - {-1}
                self.tally.steps[-1].owed += terms._owed().union(also_owed)

    def _as_step_begins(self, _: object, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """With a closure, the gradient exists only once the optimizer has called that."""
        closure = arguments[1] if len(arguments) > 1 else options.get("closure")
        if not callable(closure):
            return self.before_step()

        def then_read() -> Any:
            loss = closure()
            self.before_step()
            return loss

        if len(arguments) > 1:
            return (arguments[0], then_read, *arguments[2:]), options
        return arguments, {**options, "closure": then_read}

    def before_step(self) -> None:
        with self.log.guard("read the witness's gradient"):
            marks, (sent, is_finite) = self._witness.arrived(), self._witness.take_sent()
            self._arrived = (marks > 0).nonzero().flatten()
            if self.tally:
                self.tally.regularised |= not is_finite  # zero times NaN is not zero
                self.tally.steps[-1].sent = sent
                self.tally.steps[-1].add_arrivals(self._arrived, marks[self._arrived])
                self.tally.steps.append(Step())

    def after_step(self, *_: object) -> None:
        self.steps += 1
        with self.log.guard("take a snapshot of the witness"):
            self._state.latest = {}
            stale = self._ring.take_stale()
            self._witness.set_rows(self._arrived)
            if self.tally:
                lists = {
                    "nonzero_witness_ids": self._witness.nonzero(),
                    "stale_ids": msgspec.Raw(self._ring.as_json(stale)),
                }
                self.log.of_attempt("witness_snapshot_param", instance_id=NAME, **lists)
            self._witness.clear(stale, self._optimizer)
            self._witness.note_gradients(self._optimizer)

    def end_rollout(self) -> None:
        """Each rank's own events show whether it got this far, so none waits for another."""
        log, tally, self.tally, self._last_ended = self.log, self.tally, None, self.log.rollout
        with log.guard("take checksums"):
            log.of_attempt("witness_count", lane=log.place.lane, **(tally.as_event() if tally else {}))
            log.of_attempt("train_engine_local_weight_checksum", state=self._state.checksums())
        outcomes = dict.fromkeys(range(log.place.cells), ["normal"] * log.place.ranks) if log.is_main else {}
        log.of_main("train_group_step_end", rollout_id=log.rollout, cell_outcomes=outcomes)
        self.send()

    def log_saved(self, step: int) -> None:
        """For checkpoints that need not fall between two rollouts."""
        with self.log.guard("take checksums"):
            self.log.of_rank("recorder_state", saved_at=step, state=self._state.checksums())
        self.send()

    def log_engines(self, states: Sequence[Mapping[str, Tensor]]) -> None:
        log = self.log
        with log.guard("take the engines' checksums"):
            states = [{name: tensor for name, tensor in state.items() if name != NAME} for state in states]
            hashes = list(map(checksums.of_tensors, states))
            write = log.of_rank if log.place.cells * log.place.ranks > 1 else log.of_main
            write("inference_engine_weight_checksum", rollout_id=self._last_ended, engine_checksums=hashes)
            if found := [engines.compared(*each, self._state) for each in zip(states, hashes, strict=True)]:
                log.of_rank("engine_comparison", rollout_id=self._last_ended, engines=found)

    def log_trajectories(self, task_id: int, tensors: Mapping[str, Tensor]) -> None:
        with self.log.guard("write trajectories"):
            self.log.folder.write(f"trajectories/{task_id}.safetensors", as_safetensors(tensors))

    def send(self) -> None:
        self.log.flush()
        with self.log.guard("start an upload"):
            self.log.folder.upload()

    def finish(self) -> None:
        log = self.log
        for hook in self._hooks:
            hook.remove()
        if self.has_started:
            log.of_rank("recorder_finish")
        log.flush()
        is_stored = log.folder.close() and log.is_written
        tells_the_truth = log.folder.mark_unstored(not is_stored)
        self._barrier()
        if log.is_main and tells_the_truth:
            log.folder.mark(finished=True)
            try:
                if server.configured_api():
                    notify(log.folder.url)
            except RlverdictError as error:  # a finished job must not fail for this
                warn(str(error))

    def _barrier(self) -> None:
        if self.log.place.cells * self.log.place.ranks > 1:
            dist.barrier()
