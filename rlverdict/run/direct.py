"""The whole check in this process, without Prefect."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack

from rlverdict.evidence.scan import Scan
from rlverdict.plan.inputs import Unit
from rlverdict.plan.plan import make_plan
from rlverdict.plan.request import Request
from rlverdict.run import dump, progress, work
from rlverdict.run.publish import confirm, publish
from rlverdict.store import locations
from rlverdict.store.retry import retrying, until_stable
from rlverdict.verdict import Verdict

_WORTH_FORKING = 32 << 20
_MOST_READERS = 8


def check(request: Request, write: bool = True, fork: bool = False) -> Verdict:
    """`fork` lets large local logs be read on all cores. It is for a process that runs nothing else."""

    def round_() -> Verdict:
        plan = retrying(make_plan, request)
        scans = scan_all(plan.units, fork)
        outcomes = {}
        for job in work.jobs(plan):
            inputs = job.inputs(scans)
            try:
                outcomes[job.check] = work.blocked(job, inputs) or work.run_check(job, inputs)
            except Exception as error:
                outcomes[job.check] = work.failed_check(job, error)
        conclusion = work.conclude(plan, outcomes)
        if write:
            retrying(dump.write, dump.Order.of(plan), [scans[unit.key] for unit in plan.trial.of("trajectories")])
            retrying(publish, plan, conclusion)
        else:
            retrying(confirm, plan)
        return conclusion.verdict

    return until_stable(round_)


def scan_all(units: Sequence[Unit], fork: bool = False) -> dict[str, Scan]:
    progress.expect(sum(unit.size for unit in units))
    # These readers use neither polars nor torch, whose thread pools do not survive a fork.
    forkable = [u for u in units if u.kind in ("events", "metrics") and not locations.scheme(u.folder)]
    if not (fork and sys.platform == "linux" and forkable[1:] and sum(u.size for u in forkable) > _WORTH_FORKING):
        forkable = []
    scans = {}
    with ExitStack() as stack:
        futures: dict[Unit, Future[Scan]] = {}
        # Threads only help while waiting for a store; on a local disk they would fight over the interpreter.
        threads = 4 if any(locations.scheme(unit.folder) for unit in units) else 1
        for pool, own in ((_processes(len(forkable)), forkable), (ThreadPoolExecutor(threads), units)):
            if pool is not None:
                stack.callback(pool.shutdown, cancel_futures=True)
                futures |= {unit: pool.submit(retrying, work.scan, unit) for unit in own if unit not in futures}
        for unit, future in futures.items():
            error = future.exception()
            scans[unit.key] = work.failed_scan(unit, error) if error else future.result()
    return scans


def _processes(units: int) -> Executor | None:
    if not units:
        return None
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    return ProcessPoolExecutor(min(units, _MOST_READERS, len(os.sched_getaffinity(0))), get_context("fork"))
