"""Runs that have nothing to learn from: a reward that is stuck, no gradient, or no variance in any group."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rlverdict.checks.health.series import Series, final_stretch, onset
from rlverdict.checks.health.symptoms.sign import Sign, Weight, short
from rlverdict.checks.health.training import Training
from rlverdict.model.phrases import number
from rlverdict.trial.curves import Flags, Floats

_SHORT_RUN = 5  # points
_BY_CHANCE = 1e-3
_MOSTLY = 0.8


def stuck_reward(training: Training) -> Iterator[Sign]:
    reward = training.reward
    if not reward or training.is_solved:
        return
    level = float(reward.values[-1])
    same = reward.values == level
    start = final_stretch(same)
    spread = training.main("reward_spread")
    is_centred = not start and spread is not None and spread.values.all()  # a normalised reward has one mean by design
    if not _is_long_enough(reward, same, training, least=3) or is_centred:
        return
    message = f"The mean reward, {reward.name}, is exactly {number(level)} {_extent(reward, start)}."
    weight = Weight.ERROR
    if not start and _gradients_flow(training):
        weight, message = Weight.WARNING, f"{message} Gradients do flow, as in distillation or SFT."
    elif start and level == 0 and reward.values.max() == 0:
        weight, message = Weight.WARNING, f"{message} It rose to that, so it may be a penalty that is now avoided."
    yield Sign("no-signal", weight, reward, start, f"reward sticks at {short(level)}", message)


def dead_gradient(training: Training) -> Iterator[Sign]:
    for gradient in training.all("grad_norm") if not training.is_solved else ():
        zero = gradient.values == 0
        start = final_stretch(zero)
        if start == len(gradient) or (gradient.curve.is_rounded and training.has_learned):
            continue
        if not start:
            weight = Weight.ERROR if gradient.span() >= _SHORT_RUN and len(gradient) >= 3 else Weight.WARNING
        elif _is_long_enough(gradient, zero, training, least=_SHORT_RUN):
            weight = Weight.ERROR
        elif gradient.span(start) >= training.patience and len(gradient) - start >= _SHORT_RUN:
            weight = Weight.HINT
        else:
            continue
        message = f"The gradient norm, {gradient.name}, is exactly 0 {_extent(gradient, start)}."
        yield Sign("no-signal", weight, gradient, start, "the gradient is 0", message)


def flat_groups(training: Training) -> Iterator[Sign]:
    found = _flat_shares(training)
    if not found or training.is_solved:
        return
    series, flat = found
    start = onset(flat >= _MOSTLY)
    share, points = float(flat[start:].mean()) if start < len(flat) else 0.0, len(flat) - start
    if share < _MOSTLY or series.span(start) < training.patience or points < _SHORT_RUN:
        return
    # With one small group a step, most steps are flat by chance, and the others still teach.
    is_frozen = training.reward is not None and _is_frozen(training.reward, series.steps[start])
    weight = (
        Weight.ERROR
        if is_frozen or (share == 1 and _is_long_enough(series, flat == 1, training, _SHORT_RUN))
        else Weight.HINT
    )
    if weight == Weight.HINT and share >= 0.9 and training.reward_rise < 3:
        weight = Weight.WARNING
    message = (
        f"From step {series.steps[start]}, in {share:.0%} of the groups all samples score the same ({series.name}),"
        " so their advantages are 0."
    )
    yield Sign("no-signal", weight, series, start, "the groups lose their variance", message)


def dead_reward_parts(training: Training) -> Iterator[Sign]:
    total = training.reward
    for part in training.all("reward_part"):
        is_the_total = total is not None and np.array_equal(part.values, total.values)
        if not is_the_total and "penalt" not in part.name.lower() and (sign := _dead_part(part, training)):
            yield sign


def _dead_part(part: Series, training: Training) -> Sign | None:
    logged = part.curve
    # A function that fails may return nothing at all, which is logged as NaN.
    silent = Series(logged, logged.steps, np.nan_to_num(logged.values, nan=0.0, posinf=0.0, neginf=0.0))
    start = final_stretch(silent.values == 0)
    before = silent.values[:start]
    if not start or before.mean() <= 0 or silent.span(start) < training.patience or len(silent) - start < 3:
        return None
    # One that paid only now and then may just not have paid lately, and one that faded was unlearned.
    alive = float(np.mean(before[-20:] != 0))
    if (1 - alive) ** (len(silent) - start) > _BY_CHANCE or alive < 0.5:
        return None
    was_steady = alive >= 0.9 and before[-3:].mean() >= 0.3 * before.mean()
    weight = Weight.HINT if start < 3 else Weight.ERROR if was_steady and start >= _SHORT_RUN else Weight.WARNING
    message = (
        f"The reward function {part.name} gave {short(before.mean())} on average, and nothing from step"
        f" {silent.steps[start]} on."
    )
    return Sign("reward-part", weight, silent, start, f"{part.name} dies", message)


def _is_long_enough(series: Series, holds: Flags, training: Training, least: int) -> bool:
    """Whether the final stretch is too long to be chance. A few points that stand for many steps can be."""
    start = final_stretch(holds)
    points = len(series) - start
    if points >= training.patience:
        return True
    usual = float(holds[:start].mean()) if start else 0.0
    chance = _BY_CHANCE * (10 if series.span(start) >= 10 * training.patience else 1)
    return series.span(start) >= training.patience and points >= least and usual**points <= chance


def _extent(series: Series, start: int) -> str:
    steps = f"{series.span(start):,} steps"
    return f"for all {steps}" if not start else f"from step {series.steps[start]} to the end, {steps}"


def _gradients_flow(training: Training) -> bool:
    return any(gradient.last(training.patience).any() for gradient in training.all("grad_norm"))


def _flat_shares(training: Training) -> tuple[Series, Floats] | None:
    """For each point, the share of the groups that have no variance. Some metrics tell only when it is all of them."""
    if flat := training.main("flat_groups"):
        return flat, flat.values
    if mixed := training.main("mixed_groups"):
        return mixed, 1 - np.minimum(mixed.values, 1)
    if spread := training.main("reward_spread"):
        return spread, (spread.values == 0).astype(float)
    top, bottom = training.main("advantage_max"), training.main("advantage_min")
    if top and bottom and np.array_equal(top.steps, bottom.steps):
        return top, ((top.values == 0) & (bottom.values == 0)).astype(float)
    return None


def _is_frozen(reward: Series, since: int) -> bool:
    later = reward.values[reward.steps >= since]
    return len(later) > 0 and float(np.mean(later == np.median(later))) >= _MOSTLY
