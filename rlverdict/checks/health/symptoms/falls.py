"""A reward or an evaluation score that falls: suddenly, late, slowly, or for a while."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rlverdict.checks.health.series import Series, noise, standard_error
from rlverdict.checks.health.symptoms.sign import Sign, Weight, short
from rlverdict.checks.health.training import Training

# The share of the reward that is lost, and by how many standard errors. The heaviest that fits counts.
_LASTING = ((Weight.ERROR, 0.5, 10), (Weight.WARNING, 0.5, 7), (Weight.WARNING, 0.3, 9), (Weight.HINT, 0.25, 5))
_OUTAGE = (0.6, 8)
_SHORTEST_OUTAGE = 10  # steps
_SHORTEST_RUN = 8  # points


@dataclass(frozen=True)
class _Fall:
    high: float
    low: float
    errors: float  # its size in standard errors
    share: float
    start: int  # the place at which it is half-way down

    @property
    def weight(self) -> Weight | None:
        fitting = (weight for weight, share, errors in _LASTING if self.share >= share and self.errors >= errors)
        return next(fitting, None)


def reward_falls(training: Training) -> Iterator[Sign]:
    reward = training.reward
    if not reward or len(reward) < _SHORTEST_RUN:
        return
    # A short window sees a late collapse, and a long one a slow slide.
    widths = sorted({3, reward.tenth, len(reward) // 4, len(reward) // 2} - {0, 1, 2})
    falls = [_fall(reward, len(reward) - width, width) for width in widths]
    is_still_down = falls[widths.index(reward.tenth)].share >= 0.2 or falls[0].weight == Weight.ERROR
    worst = max(falls, key=lambda fall: (fall.weight or 0, fall.errors))
    lasting = _lasting(reward, worst) if worst.weight and is_still_down else None
    outage = _outage(reward, falls) if not lasting or lasting.weight < Weight.ERROR else None
    yield from sorted(filter(None, (outage, lasting)), key=lambda sign: -sign.weight)[:1]


def _lasting(reward: Series, fall: _Fall) -> Sign:
    levels = f"from {short(fall.high)} to {short(fall.low)}"
    message = (
        f"The mean reward, {reward.name}, falls {levels} around step {reward.steps[fall.start]}, and stays down."
        f" That is {min(fall.errors, 999):.0f} times what its noise explains."
    )
    return Sign("reward", fall.weight or Weight.HINT, reward, fall.start, f"reward falls {levels}", message)


def _outage(reward: Series, to_the_end: list[_Fall]) -> Sign | None:
    """The deepest trough. It is a collapse unless the reward comes back to about where it was."""
    width = max(reward.points(_SHORTEST_OUTAGE), reward.tenth)
    troughs = [_trough(reward, each) for each in sorted({width, reward.points(_SHORTEST_OUTAGE)}) if each < len(reward)]
    deep = [
        (fall, end)
        for fall, end in troughs
        if fall.share >= _OUTAGE[0] and fall.errors >= _OUTAGE[1] and end < len(reward)
    ]
    if not deep:
        return None
    fall, end = max(deep, key=lambda trough: trough[0].errors)
    levels, now = f"from {short(fall.high)} to {short(fall.low)}", float(reward.values[end:][-2 * width :].mean())
    start = f"The mean reward, {reward.name}, drops {levels} at step {reward.steps[fall.start]}"
    is_short_of_it = (fall.high - now) >= (fall.high - fall.low) / 3 and any(
        f.share >= 0.3 and f.errors >= 4 for f in to_the_end
    )
    if is_short_of_it:
        message = f"{start}, and comes back only to {short(now)}."
        return Sign("reward", Weight.ERROR, reward, fall.start, f"reward drops {levels}", message)
    last = reward.steps[end - 1]
    message = f"{start}, and recovers after step {last}."
    return Sign("reward", Weight.WARNING, reward, fall.start, f"reward drops {levels} for a while", message, end)


def _trough(reward: Series, width: int) -> tuple[_Fall, int]:
    """The fall to the window that is furthest below an earlier one, and the place at which it is over."""
    means = reward.means(width)
    lowest = max(int(np.argmax(np.maximum.accumulate(means) - means)), 1)
    fall = _fall(reward, lowest, width)
    below = (fall.high + fall.low) / 2 - reward.values[lowest:]
    return fall, max(lowest + int(np.argmax(np.cumsum(below))) + 1, fall.start + 1)


def _fall(series: Series, place: int, width: int) -> _Fall:
    """From the best level before `place` to the mean of the `width` points there."""
    values = series.values
    top_width = min(max(series.tenth, min(width, len(series) // 4)), place)
    tops = series.means(top_width)[: place - top_width + 1]
    top = int(np.argmax(tops))
    high, low = float(tops[top]), float(values[place : place + width].mean())
    middle = (high + low) / 2
    start = min(top + int(np.argmax(np.cumsum(np.append(0, values[top : place + width] - middle)))), place + width - 1)
    # The step down is no noise, and a dead reward has none: the livelier side of it counts.
    deviation = max(noise(values[:start]), noise(values[start : place + width]))
    errors = (high - low) / standard_error(deviation, top_width, width) if start >= 3 else 0.0
    share = (high - low) / max(abs(high), abs(low), high - low, 1e-100)
    # A reward far from 0 has no natural share. To lose all that was gained is as bad as to lose half.
    gained = high - float(tops[0])
    if gained >= 10 * standard_error(deviation, top_width, top_width) and high - low >= gained:
        share = max(share, 0.5)
    return _Fall(high, low, errors, share, start)


def evaluation_falls(training: Training) -> Iterator[Sign]:
    """Most of the scores must fall, as one small benchmark among several moves by chance."""
    scores = [series for series in training.all("evaluation") if len(series) >= 3]
    signs = sorted(filter(None, map(_evaluation_fall, scores)), key=lambda sign: -sign.weight)
    if len(signs) * 2 > len(scores):
        yield signs[len(scores) // 2]


def _evaluation_fall(series: Series) -> Sign | None:
    values = series.values
    best = int(np.argmax(values))
    high, last = float(values[best]), float(values[-1])
    if high < 0.1 or last > 0.8 * high:
        return None  # so low a score is a few answers, and any change in it is chance
    # The first move is mostly learning, and the fall is among the others, so the lower median is the noise.
    wobble = float(np.quantile(np.abs(np.diff(values))[1:], 0.5, method="lower"))
    share, lowest = 1 - last / high, float(values[best:].min())
    stands_out = high - lowest > 3 * wobble or last <= 0.1 * high
    has_stayed_down = values[-2] <= 0.8 * high or share >= 0.9
    if not stands_out:
        return None
    weight = Weight.HINT
    if has_stayed_down and share >= 0.35:
        weight = Weight.ERROR if share >= 0.7 and last < 0.5 * values[0] else Weight.WARNING
    start = best + int(np.argmax(values[best:] < high - (high - last) / 2))
    levels = f"from {short(high)} to {short(last)}" + (f", by way of {short(lowest)}" if lowest < 0.7 * last else "")
    message = f"The evaluation score, {series.name}, falls {levels}. Its best was at step {series.steps[best]}."
    return Sign("evaluation", weight, series, start, f"evaluation falls {levels}", message)
