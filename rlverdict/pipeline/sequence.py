"""The sequence of a check, once. The flow and `--direct` differ only in how they carry out each step."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Protocol

from rlverdict.model.errors import InputsChangedError, StoreError, TransientStoreError
from rlverdict.model.verdict import Verdict
from rlverdict.pipeline import progress, quotes, work
from rlverdict.pipeline.plan.inputs import Unit
from rlverdict.pipeline.plan.plan import Plan
from rlverdict.pipeline.plan.request import Request
from rlverdict.pipeline.publish import dump
from rlverdict.rules.outcome import Outcome
from rlverdict.store.retry import until_stable
from rlverdict.trial.scan import Scan

Checking = tuple[work.Assignment, list[Scan]]


class UnpublishedError(StoreError):
    def __init__(self, message: str, verdict: Verdict) -> None:
        super().__init__(message)
        self.verdict = verdict


class Steps(Protocol):
    """`scan` and `judge` give, in order, each result or the exception that came in its place."""

    def plan(self, request: Request) -> Plan: ...

    def scan(self, units: Sequence[Unit]) -> Iterable[Scan | BaseException]: ...

    def judge(self, calls: Sequence[Checking]) -> Iterable[Outcome | BaseException]: ...

    def conclude(self, plan: Plan, outcomes: Mapping[str, Outcome], read: work.Read) -> work.Conclusion: ...

    def dump(self, order: dump.Order, scans: list[Scan]) -> None: ...

    def publish(self, plan: Plan, conclusion: work.Conclusion) -> None: ...


def check(request: Request, steps: Steps) -> Verdict:
    def round_() -> Verdict:
        plan = steps.plan(request)
        scans = read(plan.units, steps)
        calls = [(assignment, assignment.inputs(scans)) for assignment in work.assignments(plan)]
        outcomes = {
            assignment.check: result if isinstance(result, Outcome) else work.failed_check(assignment, result)
            for (assignment, _), result in zip(calls, steps.judge(calls), strict=True)
        }
        outcomes["samples"] = quoted(plan, quotes.worth_showing(outcomes), steps)
        conclusion = steps.conclude(plan, outcomes, work.what_was_read(plan, scans))
        order = dump.Order.of(plan)
        try:
            steps.dump(order, [scans[unit.key] for unit in order.all_units])
            steps.publish(plan, conclusion)
        except InputsChangedError:
            raise
        except StoreError as error:
            may_be_read_only = not (request.out or request.root or isinstance(error, TransientStoreError))
            advice = " If the trial is read-only, give another folder with --out." * may_be_read_only
            raise UnpublishedError(f"The verdict was not stored. {error}{advice}", conclusion.verdict) from None
        return conclusion.verdict

    return until_stable(round_)


def quoted(plan: Plan, outcome: Outcome, steps: Steps) -> Outcome:
    units = quotes.units(plan.trial, quotes.places(outcome)) if plan.policy.samples.quote else []
    return quotes.with_text(outcome, quotes.excerpts(read(units, steps).values())) if units else outcome


def read(units: Sequence[Unit], steps: Steps) -> dict[str, Scan]:
    progress.expect(sum(unit.size for unit in units))
    results = iter(steps.scan(units))
    try:
        return {
            unit.key: result if isinstance(result, Scan) else work.failed_scan(unit, result)
            for unit, result in zip(units, results, strict=True)
        }
    finally:
        if isinstance(results, Generator):  # after a store's failure, the scans in flight are ended now
            results.close()
