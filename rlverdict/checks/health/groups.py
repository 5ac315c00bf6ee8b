"""How many groups gave no signal, by whichever metric tells."""

from __future__ import annotations

import numpy as np

from rlverdict.checks.health.series import Series
from rlverdict.checks.health.training import Training


def flat_shares(training: Training) -> Series | None:
    """For each point, the share of the groups whose samples all score the same. Some tell only when all do."""
    if flat := training.main("flat_groups"):
        return flat
    if mixed := training.main("mixed_groups"):
        return Series(mixed.curve, mixed.steps, 1 - np.minimum(mixed.values, 1))
    if spread := training.main("reward_spread"):
        return Series(spread.curve, spread.steps, (spread.values == 0).astype(float))
    top, bottom = training.main("advantage_max"), training.main("advantage_min")
    if top and bottom and np.array_equal(top.steps, bottom.steps):
        return Series(top.curve, top.steps, ((top.values == 0) & (bottom.values == 0)).astype(float))
    return None
