"""A baseline that differs from the trial as another seed would."""

from __future__ import annotations

import numpy as np

from rlverdict.checks.metrics.comparison import joined, values
from rlverdict.checks.metrics.facts import Compared, Pair
from rlverdict.model.hole import Hole
from rlverdict.model.phrases import counted, listed

_SHORTEST = 10  # points


def seed_holes(facts: Compared) -> list[Hole]:
    differing = [pair for pair in facts.pairs.values() if pair.comparison and len(pair.comparison.disagreeing)]
    if facts.policy.mode != "step" or len(differing) < 2:
        return []
    scattered = [pair for pair in differing if _scatters(pair)]
    if len(scattered) < 2 or len(scattered) * 2 < len(differing) or not (curve := scattered[0].trial):
        return []
    why = (
        f"The trial differs from the baseline as another seed would: {counted(len(differing), 'metric')} differ,"
        f" {len(scattered):,} of them by noise from the first steps on. Step mode cannot judge that;"
        ' use mode = "band" with three or more baselines.'
    )
    if others := [pair.name for pair in differing if pair not in scattered]:
        why += f" By more than noise from step to step: {listed(others, 4)}."
    first = int(curve.steps[0])
    return [Hole("seed", why, (curve.cite(first),), rollout=first, count=len(differing))]


def _scatters(pair: Pair) -> bool:
    """From the start it differs at most steps, to both sides, and by no more than either curve moves on its own."""
    if not pair.trial or not pair.comparison or pair.comparison.points < _SHORTEST:
        return False
    table = joined(pair.trial, [pair.baselines[0][1]], in_all=True)
    trial, (baseline,) = values(table)
    disagreeing = pair.comparison.disagreeing
    if len(table) < _SHORTEST or disagreeing[0] > table["step"][2] or len(disagreeing) * 2 < len(table):
        return False
    with np.errstate(over="ignore", invalid="ignore"):
        difference = trial - baseline
        wobble = min(np.abs(np.diff(trial)).mean(), np.abs(np.diff(baseline)).mean())
        above = np.mean(difference[difference != 0] > 0)
        return bool(0.1 <= above <= 0.9 and np.abs(difference).mean() <= 3 * wobble)
