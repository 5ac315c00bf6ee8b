"""One look at a running trial."""

from __future__ import annotations

from contextlib import suppress
from functools import cache

from rlverdict.model.errors import InputsChangedError
from rlverdict.model.phrases import span
from rlverdict.model.verdict import Progress
from rlverdict.pipeline import quotes, sequence, work
from rlverdict.pipeline.direct import InProcess
from rlverdict.pipeline.live.follower import Follower
from rlverdict.pipeline.plan.plan import Plan, make_plan
from rlverdict.pipeline.plan.request import Request
from rlverdict.rules import registry, shown_policy
from rlverdict.rules.outcome import Outcome
from rlverdict.rules.rule import Subject
from rlverdict.trainers.roles import Naming
from rlverdict.trial import progress
from rlverdict.trial.run import Run, SharedLogs
from rlverdict.trial.scan import Kind, Scan

_PENDING = 20


class Poller:
    """It remembers what it has read, so that each poll reads only what is new."""

    def __init__(self, request: Request) -> None:
        self.request, self._follower = request, Follower()
        self._of_baselines: dict[str, Scan] = {}
        self._last: tuple[Plan, work.Conclusion] | None = None

    def poll(self) -> tuple[Plan, work.Conclusion]:
        plan = make_plan(self.request)
        if self._last is None or self._last[0].fingerprint != plan.fingerprint:
            self._last = plan, self._judged(plan)
        return self._last

    def _judged(self, plan: Plan) -> work.Conclusion:
        scans, naming = self._follower.scans(plan.trial), Naming(plan.policy.metrics.rename, plan.policy.metrics.roles)
        units = {unit.key: unit for run in plan.baselines for unit in run.units}
        new = sequence.read([unit for key, unit in units.items() if key not in self._of_baselines], InProcess())
        self._of_baselines = {key: new.get(key) or self._of_baselines[key] for key in units}

        logs: SharedLogs = {}

        @cache
        def shared(places: tuple[int, ...]) -> Run:
            return Run([scans[place] for place in places], None, naming, is_live=True, shared=logs)

        def trial(kinds: tuple[Kind, ...]) -> Run:
            return shared(tuple(place for place, scan in enumerate(scans) if scan.kind in (*kinds, "other")))

        outcomes = {}
        for name, check in registry.CHECKS.items():
            theirs = check.reads_of_baselines(plan.policy)
            baselines = [
                Run([self._of_baselines[unit.key] for unit in run.of(*theirs, "other")], run.url, naming)
                for run in (plan.baselines if theirs else ())
            ]
            policy = shown_policy.from_json(shown_policy.as_json(plan.policy, check.uses), check.uses)
            try:
                outcomes[name] = registry.apply(check, Subject(trial(check.reads), baselines, policy))
            except Exception as error:
                outcomes[name] = registry.crashed(name, error)
        outcomes["samples"] = _quoted(plan, outcomes)
        read = work.described(plan, scans, self._of_baselines, frozenset())
        return work.conclude(plan, outcomes, read, self._progress(trial(registry.CHECKS["health"].reads)))

    def _progress(self, run: Run) -> Progress:
        in_flight = [log.in_flight for log in run.logs if log.in_flight]
        pending = [*(span("rollout", each[0], each[-1]) for each in in_flight), *sorted(self._follower.pending)]
        reached = progress.reached(run)
        rollout = max((number for log in run.logs for number in log.rollouts), default=None)
        return Progress(rollout=rollout, step=reached.step if reached else None, pending=pending[:_PENDING])


def _quoted(plan: Plan, outcomes: dict[str, Outcome]) -> Outcome:
    """Only for findings: to show the newest samples, a file would be read again at every poll."""
    outcome = quotes.worth_showing(outcomes)
    if any(claim.finding.quotes for claim in outcome.claims):
        with suppress(InputsChangedError):
            return sequence.quoted(plan, outcome, InProcess())
        return outcome
    return outcome.model_copy(update={"figures": outcome.figures.model_copy(update={"contrasts": []})})
