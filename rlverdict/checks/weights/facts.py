"""The checksums of the trial's models, and of the baselines' where the policy asks for them."""

from __future__ import annotations

from dataclasses import dataclass

from rlverdict.checks.outcome import Outcome
from rlverdict.checks.rule import Subject
from rlverdict.evidence.checksums import Weights, weights_of
from rlverdict.evidence.holes import Hole
from rlverdict.evidence.run import Run


@dataclass
class Checksums:
    subject: Subject
    models: list[Weights]
    baselines: list[tuple[Run, list[Weights]]]

    @property
    def run(self) -> Run:
        return self.subject.trial


def prepare(subject: Subject) -> Checksums:
    def models(run: Run) -> list[Weights]:
        return [weights_of(log, run.problems("events"), run.naming) for log in run.logs]

    baselines = subject.baselines if subject.policy.weights.match_baseline else ()
    return Checksums(subject, models(subject.trial), [(run, models(run)) for run in baselines])


def depends_on(checksums: Checksums) -> list[Hole]:
    runs = [checksums.run, *(run for run, _ in checksums.baselines)]
    return [hole for run in runs for hole in run.file_holes("events")]


def describe(checksums: Checksums) -> Outcome:
    models = checksums.models
    return Outcome(
        coverage={"rollouts": sum(len(m.replicas) for m in models), "syncs": sum(len(m.syncs) for m in models)}
    )
