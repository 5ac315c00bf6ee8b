"""One model's curves by what they measure, and what its reward says of the run as a whole."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlverdict.checks.health.series import Series
from rlverdict.model.policy import Role
from rlverdict.trial.curves import Curves

CLEARLY = 6  # standard errors
_AT_THE_TOP = 0.02  # as a share of the best reward


@dataclass
class Training:
    curves: Curves
    model: str | None
    patience: int  # the steps for which a run may be without signal

    def all(self, role: Role) -> list[Series]:
        """The main one first. The rollout manager's metrics belong to no model, and so to each."""
        found = (Series.of(curve) for curve in self.curves.in_role(role) if curve.model in (self.model, None))
        return [
            series
            for series in found
            if len(series)
            and (series.values.any() or not (series.curve.meaning and series.curve.meaning.zero_means_unknown))
        ]

    def main(self, role: Role) -> Series | None:
        return next(iter(self.all(role)), None)

    @cached_property
    def reward(self) -> Series | None:
        return self.main("reward")

    @cached_property
    def reward_rise(self) -> float:
        return self.reward.rise if self.reward else 0.0

    @cached_property
    def is_solved(self) -> bool:
        """The reward has come to the best that any sample had, so there is nothing left to learn."""
        if not (reward := self.reward):
            return False
        best_sample = self.main("reward_max")
        best = max(reward.values.max(), np.median(best_sample.values) if best_sample else -np.inf)
        end = float(np.median(reward.last(self.patience)))
        has_varied = bool(np.ptp(reward.values))
        # A run that settles on the least of the penalties has given up, and not solved anything.
        return has_varied and best > 0 and end >= best * (1 - _AT_THE_TOP)

    @cached_property
    def has_learned(self) -> bool:
        """Whether anything shows that the weights moved."""
        loss, kl = self.main("loss"), self.main("kl")
        loss_fell = loss is not None and Series(loss.curve, loss.steps, -loss.values).rise >= CLEARLY
        return self.reward_rise >= CLEARLY or loss_fell or (kl is not None and kl.rise >= CLEARLY)


def trainings(curves: Curves, patience: int) -> list[Training]:
    models = sorted({curve.model for curve in curves if curve.model and curve.role})
    return [Training(curves, model, patience) for model in models] or [Training(curves, None, patience)]
