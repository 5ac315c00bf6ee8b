"""What the health rules share, and what the check covered."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from rlverdict.checks.health.advice import advice
from rlverdict.checks.health.incidents import incidents
from rlverdict.checks.health.outcome import JobEnd, outcome
from rlverdict.checks.health.policy import HealthPolicy, RecoveryPolicy
from rlverdict.checks.health.training import Training, trainings
from rlverdict.checks.health.trends import trends
from rlverdict.model.hole import Hole
from rlverdict.model.phrases import counted
from rlverdict.model.policy import Role
from rlverdict.model.verdict import RoleTaken
from rlverdict.rules.check import Subject
from rlverdict.rules.result import CheckResult
from rlverdict.trial.run import METRIC_KINDS, Run

_INCIDENTS = 500
_ROLES = 200


@dataclass
class Health:
    run: Run
    policy: HealthPolicy
    recovery: RecoveryPolicy

    @cached_property
    def trainings(self) -> list[Training]:
        return trainings(self.run, self.policy.no_signal_after)

    @cached_property
    def outcome(self) -> JobEnd:
        return outcome(self.run, self.policy.planned_steps)

    @cached_property
    def resumes(self) -> list[int]:
        """The first step of each later job that kept something of an earlier one."""
        steps = (restart.rollout if restart.step is None else restart.step for restart in self.run.restarts)
        return sorted({step for step in steps if step})


def prepare(subject: Subject) -> Health:
    return Health(subject.trial, subject.policy(HealthPolicy), subject.policy(RecoveryPolicy))


def depends_on(facts: Health) -> list[Hole]:
    run = facts.run
    config = run.file_holes("config") if facts.policy.planned_steps is None else []
    return [*run.file_holes(*METRIC_KINDS), *run.ambiguous(lambda curve: bool(curve.role)), *run.doubts, *config]


def describe(facts: Health) -> CheckResult:
    curves, found = facts.run.curves, incidents(facts.run)
    roles = [
        RoleTaken(metric=c.name, role=c.meaning.role, by=c.meaning.by)
        for c in curves.in_role(*get_args(Role))
        if c.meaning
    ]
    notes = []
    if any(training.is_solved for training in facts.trainings):
        notes.append("The task is solved: its reward is at full marks, so flat groups and no gradient are no fault.")
    if stop := facts.outcome.stop:
        notes.append(f"The run stopped before its plan on purpose, as {stop.path} shows.")
    if found[_INCIDENTS:]:
        notes.append(f"The timeline has the first {_INCIDENTS} of {counted(len(found), 'incident')}.")
    return CheckResult(
        coverage={"metrics": len(roles)},
        notes=notes,
        incidents=found[:_INCIDENTS],
        roles=sorted(roles, key=lambda taken: get_args(Role).index(taken.role))[:_ROLES],
        trainer=curves.trainer,
        trends=trends(curves),
        advice=[each for training in facts.trainings for each in advice(training)],
        ended=facts.outcome.ended,
    )
