"""What the health rules share, and what the check covered."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from rlverdict.checks.health.incidents import incidents
from rlverdict.checks.health.symptoms.sign import Sign
from rlverdict.checks.health.symptoms.story import stories
from rlverdict.checks.health.training import Training, trainings
from rlverdict.checks.health.trends import trends
from rlverdict.model.phrases import counted
from rlverdict.model.policy import Policy, Role
from rlverdict.model.verdict import RoleTaken
from rlverdict.rules.outcome import Outcome
from rlverdict.rules.rule import Subject
from rlverdict.trial.holes import Hole
from rlverdict.trial.lazy import pl
from rlverdict.trial.run import METRIC_KINDS, Run

_INCIDENTS = 500
_ROLES = 200


@dataclass
class Health:
    run: Run
    policy: Policy

    @cached_property
    def trainings(self) -> list[Training]:
        return trainings(self.run.curves, self.policy.health.no_signal_after)

    @cached_property
    def stories(self) -> list[list[Sign]]:
        return [story for training in self.trainings for story in stories(training)]

    @cached_property
    def rollouts(self) -> list[pl.DataFrame]:
        """The samples of each rollout_data file, in order."""
        if not self.run.paths("rollout_data"):
            return []
        columns = ("rollout", "path", "number", "digest", pl.col("versions").list.max().alias("newest"))
        return self.run.rollout_records.select(columns).sort("rollout", maintain_order=True).partition_by("rollout")

    @cached_property
    def restarts(self) -> set[int]:
        """The first rollout of each later job. Where a step is a rollout, metric files show that too."""
        return {restart.place for restart in self.run.restarts if restart.rollout is not None or not self.run.logs}


def prepare(subject: Subject) -> Health:
    return Health(subject.trial, subject.policy)


def depends_on(facts: Health) -> list[Hole]:
    run = facts.run
    config = run.file_holes("config") if facts.policy.health.planned_steps is None else []
    return [*run.file_holes(*METRIC_KINDS), *run.ambiguous(lambda curve: bool(curve.role)), *config]


def describe(facts: Health) -> Outcome:
    curves, found = facts.run.curves, incidents(facts.run)
    roles = [
        RoleTaken(metric=c.name, role=c.meaning.role, by=c.meaning.by)
        for c in curves.in_role(*get_args(Role))
        if c.meaning
    ]
    notes = ["The reward has reached the best that any sample had, so flat groups and no gradient are no fault."] * any(
        training.is_solved for training in facts.trainings
    )
    if found[_INCIDENTS:]:
        notes.append(f"The timeline has the first {_INCIDENTS} of {counted(len(found), 'incident')}.")
    return Outcome(
        coverage={"metrics": len(roles)},
        notes=notes,
        incidents=found[:_INCIDENTS],
        roles=sorted(roles, key=lambda taken: get_args(Role).index(taken.role))[:_ROLES],
        trainer=curves.trainer,
        trends=trends(curves),
    )
