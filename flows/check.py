"""Validating one trial."""

from __future__ import annotations

from collections import deque
from functools import partial
from typing import Any

from prefect import flow, get_client
from prefect.futures import PrefectFuture
from prefect.runtime import flow_run
from prefect.states import State

from rlverdict.errors import RlverdictError, UsageError
from rlverdict.evidence.scan import Scan
from rlverdict.flows import ending, runner
from rlverdict.flows.tally import counted
from rlverdict.pipeline import dump, progress, work
from rlverdict.pipeline.plan import Plan, trial_named
from rlverdict.pipeline.request import Request
from rlverdict.pipeline.source import Unit
from rlverdict.rounds import until_stable
from rlverdict.store import locations
from rlverdict.tasks import cache
from rlverdict.tasks.check import combine, run_check
from rlverdict.tasks.fetch import pin_inputs, scan
from rlverdict.tasks.publish import announce, dump_trajectories, publish_verdict
from rlverdict.verdict import Verdict

__all__ = ["check_trial"]

_STATES = {"pass": "Passed", "fail": "Rejected", "inconclusive": "Inconclusive"}


def _run_name() -> str:
    try:
        trial = trial_named(locations.normal(flow_run.parameters["trial"]))
    except UsageError:
        return "refused location"
    return f"{trial.experiment}/{trial.name}"


@flow(
    name="rlverdict-check",
    flow_run_name=_run_name,
    task_runner=runner.task_runner(),
    persist_result=False,
    retries=0,
)
def check_trial(
    trial: str,
    baseline: str | list[str] | None = None,
    policy: str | None = None,
    out: str | None = None,
    root: str | None = None,
    keep_baselines: bool = False,
) -> State[Any]:
    """Check a trial and publish its verdict. With `root`, locations outside it are refused."""
    try:
        request = Request.of(trial, baseline, policy, out, root, keep_baselines)
        subject = trial_named(request.trial)
        tags = [*flow_run.tags, f"experiment:{subject.experiment}", f"trial:{subject.name}"]
        _tag(tags)
        verdict = until_stable(partial(_round, request))
    except RlverdictError as error:
        return ending.without_result(error)
    _tag([*tags, f"verdict:{verdict.status}"])
    return ending.concluded(
        _STATES[verdict.status], verdict.headline, verdict, failed=verdict.status == "fail"
    )


def verdict_of(request: Request) -> Verdict:
    """Run the flow. Raises only if there is no verdict."""
    arguments = (
        list(request.baselines) or None,
        request.policy,
        request.out,
        request.root,
        request.keep_baselines,
    )
    return ending.result_of(check_trial(request.trial, *arguments, return_state=True), Verdict)


def _round(request: Request) -> Verdict:
    # Planning and publishing stay in this process: the policy or `out` may be on its own disk.
    plan = counted(pin_inputs)(request)
    scans = _scan(plan)
    conclusion = counted(combine)(plan, _check(plan, scans))
    tensors = [scans[unit.key] for unit in plan.trial.of("trajectories")]
    counted(dump_trajectories)(dump.Order.of(plan), tensors)
    counted(publish_verdict)(plan, conclusion)
    counted(announce)(plan, conclusion)
    return conclusion.verdict


def _scan(plan: Plan) -> dict[str, Scan]:
    """A few at a time, so that a dead store is not tried for every file."""
    task, scans = scan.with_options(result_storage=cache.storage()), {}
    waiting, window = deque(plan.units), 2 * runner.workers()
    running: deque[tuple[Unit, PrefectFuture[Scan]]] = deque()
    progress.expect(sum(unit.size for unit in waiting))
    try:
        while waiting or running:
            while waiting and len(running) < window:
                running.append((unit := waiting.popleft(), counted(task).submit(unit)))
            unit, future = running.popleft()
            result = _result(future)
            scans[unit.key] = work.failed_scan(unit, result) if isinstance(result, BaseException) else result
    finally:
        for _, future in running:
            future.wait()
    return scans


def _check(plan: Plan, scans: dict[str, Scan]) -> dict[str, cache.Judged]:
    task, judged, running = run_check.with_options(result_storage=cache.storage()), {}, []
    for job in work.jobs(plan):
        if outcome := work.blocked(job, job.inputs(scans)):
            judged[job.check] = cache.Judged.of(outcome)
        else:
            running.append((job, counted(task).submit(job, job.inputs(scans))))
    for job, future in running:
        result = _result(future)
        judged[job.check] = (
            cache.Judged.of(work.failed_check(job, result)) if isinstance(result, BaseException) else result
        )
    return judged


def _result(future: PrefectFuture[Any]) -> Any:
    try:
        return future.result(raise_on_failure=False)
    except Exception as error:  # the worker died
        return error


def _tag(tags: list[str]) -> None:
    with get_client(sync_client=True) as client:
        client.update_flow_run(flow_run.id, tags=list(dict.fromkeys(tags)))
