"""What the checkpoints rules share, and what the check covered."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from rlverdict.checks.checkpoints.policy import CheckpointsPolicy
from rlverdict.model.citation import Citation
from rlverdict.model.phrases import counted
from rlverdict.rules.check import Subject
from rlverdict.rules.result import CheckResult
from rlverdict.trial.run import Run
from rlverdict.trial.saves import Model, Save, Saves
from rlverdict.trial.wholeness import Lack, blank, lack


@dataclass
class Saved:
    run: Run
    policy: CheckpointsPolicy
    base: Run | None
    baseline: Run | None

    @property
    def saves(self) -> Saves:
        return self.run.saves

    @cached_property
    def lacks(self) -> dict[Save, Lack]:
        return {save: found for save in self.saves.all if (found := lack(self.saves, save) or blank(self.saves, save))}

    @property
    def whole_products(self) -> list[Save]:
        return [save for save in self.saves.products if save not in self.lacks]

    @property
    def base_model(self) -> Model | None:
        return self.base.saves.all[-1].policy if self.base and self.base.saves.all else None


def prepare(subject: Subject) -> Saved:
    policy = subject.policy(CheckpointsPolicy)
    return Saved(
        subject.trial, policy, subject.base, next(iter(subject.baselines), None) if policy.match_baseline else None
    )


def cite(model: Model) -> list[Citation]:
    return [Citation(path=model.pieces[0].path)]


def describe(facts: Saved) -> CheckResult:
    saves = facts.saves
    read = sum(bool(saves.summary(piece)) for save in saves.products for piece in save.pieces)
    notes = [f"{counted(saves.stubs, 'file')} of weights are not here, but only links to them."] if saves.stubs else []
    if facts.run.is_live:
        notes += [f"{save.name} is still being written." for save in saves.products if save in facts.lacks]
    result = CheckResult(coverage={"saves": len(saves.all), "tensors": read}, notes=notes)
    result.figures.saves = sorted({save.step for save in saves.all if save.step is not None})
    return result
