"""The process that carries out `serve`'s flow runs, each in a fork of itself.

Prefect's own runner starts a new interpreter for each, which takes longer than checking a small trial, and it leaves
runs Running when it is stopped.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from multiprocessing import get_context
from multiprocessing.connection import wait
from typing import Any

from prefect import Flow, get_client
from prefect.events.worker import EventsWorker
from prefect.flow_engine import run_flow
from prefect.logging.handlers import APILogWorker

from rlverdict.client import server
from rlverdict.flows.check import check_trial
from rlverdict.flows.sweep import sweep_store
from rlverdict.model.text import printable
from rlverdict.pipeline.parent import end_with_parent
from rlverdict.serve import deployments
from rlverdict.serve.children import kill_family
from rlverdict.serve.flow_runs import FlowRuns, Run
from rlverdict.serve.preload import preload
from rlverdict.serve.service import READY, Service

_FLOWS: dict[str, Flow[Any, Any]] = {"check": check_trial, "sweep": sweep_store}
_AUDIT_SECONDS = 5
_IDLE_SECONDS = 20  # after which an event that has no run will not get one
_LATE_SECONDS = 90  # Prefect's scheduler looks once a minute


class Runner:
    def __init__(self, service: Service, runs: FlowRuns, tell: Callable[[str], None]) -> None:
        self._service, self._runs, self._tell = service, runs, tell
        self._active: dict[str, tuple[str, Any]] = {}  # by run: its kind and its process
        self._needs_a_sweep = True  # for what finished, or was interrupted, while nothing was serving
        self._swept_at = datetime.now(UTC)
        self._busy_at, self._audited_at = time.monotonic(), 0.0
        self._trouble: str | None = None

    def round(self) -> None:
        try:
            if self._collect() or time.monotonic() - self._audited_at > _AUDIT_SECONDS:
                self._audit()
            self._start_checks()
            self._start_a_sweep()
        except server.ServerError as error:
            self._complain(f"Checks and sweeps are not running. {error}")
        wait([process.sentinel for _, process in self._active.values()], 0.5)

    def stop(self) -> None:
        for _, process in self._active.values():
            kill_family(process.pid)
        self._active = {}
        with suppress(server.ServerError):
            self._end_dead_runs()

    def _count(self, kind: str) -> int:
        return sum(each == kind for each, _ in self._active.values())

    def _collect(self) -> bool:
        """Returns whether a process has died."""
        ended = {run: each for run, each in self._active.items() if not each[1].is_alive()}
        for run, (kind, _) in ended.items():
            del self._active[run]
            if kind == "sweep":
                state = self._runs.read(run)["state"]
                is_sound = state["name"] in ("Swept", "NoTrials", "Incomplete")
                self._complain(
                    None if is_sound else f"The last sweep did not finish: {state['message'] or state['name']}"
                )
        return any(process.exitcode for _, process in ended.values())

    def _audit(self) -> None:
        self._audited_at = time.monotonic()
        self._end_dead_runs()
        if self._active:
            self._busy_at = time.monotonic()
        elif time.monotonic() - self._busy_at > _IDLE_SECONDS:
            self._busy_at = time.monotonic()
            self._needs_a_sweep |= bool(self._runs.events_without_a_run(self._swept_at))
        overdue = (datetime.now(UTC) - self._swept_at).total_seconds() > 2 * self._service.interval + _LATE_SECONDS
        if overdue and not self._count("sweep"):
            self._complain(
                f"Sweeps are not running: none has started since {self._swept_at:%F %T} UTC. Is their schedule paused?"
            )

    def _end_dead_runs(self) -> None:
        for run in self._runs.unfinished():
            if run["state_type"] == "CANCELLING" and run["id"] in self._active:
                kill_family(self._active.pop(run["id"])[1].pid)
            is_in_a_sweep = run["deployment_id"] is None and self._count("sweep")
            if run["id"] not in self._active and not is_in_a_sweep:
                self._runs.end(run)

    def _start_checks(self) -> None:
        if self._count("check") < self._service.concurrency:
            for run in self._runs.due(self._runs.checks)[: self._service.concurrency - self._count("check")]:
                self._start("check", run)

    def _start_a_sweep(self) -> None:
        if self._count("sweep"):
            return
        due = self._runs.due(self._runs.sweeps)
        if self._needs_a_sweep and not due:
            self._runs.add_sweep()
        elif due:
            *earlier, last = due
            asked = [run for run in earlier if not run["auto_scheduled"]]
            for run in (run for run in earlier if run["auto_scheduled"]):  # one sweep makes up for all that were missed
                self._runs.discard(run)
            self._needs_a_sweep, self._swept_at = False, datetime.now(UTC)
            self._start("sweep", asked[0] if asked else last)

    def _start(self, kind: str, run: Run) -> None:
        if run["id"] not in self._active and self._runs.claim(run):
            self._active[run["id"]] = (kind, _forked(_carry_out, kind, run["id"]))
            self._busy_at = time.monotonic()

    def _complain(self, trouble: str | None) -> None:
        if trouble != self._trouble:
            self._tell(trouble or "Sweeps are running again.")
        self._trouble = trouble


def _forked(target: Callable[..., None], *arguments: object) -> Any:
    context: Any = get_context("fork" if sys.platform == "linux" else "spawn")
    process = context.Process(target=_as_child, args=(os.getpid(), target, *arguments))
    process.start()
    return process


def _as_child(parent: int, target: Callable[..., None], *arguments: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    end_with_parent(parent)
    target(*arguments)
    EventsWorker.drain_all(timeout=30, at_exit=False)
    APILogWorker.drain_all(timeout=30, at_exit=False)


def _carry_out(kind: str, identity: str) -> None:
    with get_client(sync_client=True) as client:
        run = client.read_flow_run(uuid.UUID(identity))
    run_flow(_FLOWS[kind], flow_run=run, return_type="state")


def run(service: Service, channel: int) -> None:
    """Each line that it writes to the descriptor `channel` is printed by `serve`."""
    parent, stops = os.getppid(), []
    signal.signal(signal.SIGTERM, lambda *_: stops.append(True))

    def tell(line: str) -> None:
        with suppress(OSError):
            os.write(channel, f"{printable(line)}\n".encode())

    (registering := _forked(deployments.register, service)).join()
    if registering.exitcode:
        sys.exit("The deployments could not be registered.")
    preload(service.root)
    runner = Runner(service, FlowRuns(server.configured_api() or server.DEFAULT_API, service), tell)
    runner.stop()  # ends what the last one left
    tell(READY)
    while not stops and os.getppid() == parent:
        runner.round()
    runner.stop()


if __name__ == "__main__":
    run(Service(**json.loads(sys.argv[1])), int(sys.argv[2]))
