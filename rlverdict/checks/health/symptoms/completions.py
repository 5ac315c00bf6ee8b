"""Completions that all look alike, shrink to nothing, or run into the length cap."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rlverdict.checks.health.series import Series, onset
from rlverdict.checks.health.symptoms.sign import Sign, Weight, short
from rlverdict.checks.health.training import CLEARLY, Training

_WINDOW = 20  # steps
_ALL = 0.95
_SHORTEST_CAP = 32  # tokens; shorter answers have one length because they have one form


def mode_collapse(training: Training) -> Iterator[Sign]:
    """A run that learns gets surer and often briefer, so these count only where the reward is no better for it."""
    if not training.reward or training.is_solved or _is_at_its_best(training):
        return
    for series, word, share in ((training.main("entropy"), "entropy", 0.15), (training.main("length"), "length", 0.2)):
        if not series or len(series) < 6:
            continue
        lately = series.last(_WINDOW, max(series.tenth, 5))
        first, end = float(series.values[:3].max()), float(np.median(lately))
        if 0 <= end < share * first and np.quantile(lately, 0.75) < 2 * share * first:
            start = min(onset(series.values < max(np.sqrt(first * end), first * share)), len(series) - 1)
            levels = f"from {short(first)} to {short(end)}"
            message = (
                f"The {word}, {series.name}, collapses {levels} by step {series.steps[start]}, and the reward"
                " is no better for it."
            )
            is_empty = word == "length" and end <= 5
            yield Sign(
                "mode-collapse",
                Weight.WARNING if is_empty else Weight.HINT,
                series,
                start,
                f"{word} collapses ({levels})",
                message,
            )


def _is_at_its_best(training: Training) -> bool:
    reward = training.reward
    if not reward or training.reward_rise < 3:
        return False
    means = reward.means(reward.tenth)
    return bool(means[-1] - means[0] >= (means.max() - means[0]) / 2 or not np.ptp(means))


def truncated(training: Training) -> Iterator[Sign]:
    share, length = training.main("truncation"), training.main("length")
    if share and np.median(share.last(_WINDOW, 5)) >= _ALL:
        # Some trainers miscount the end token, and then call short completions truncated.
        longest = training.main("max_length") or length
        if not length or not longest or np.median(length.last(_WINDOW, 5)) >= 0.8 * np.median(longest.last(_WINDOW, 5)):
            yield from _all_cut(
                training,
                share,
                onset(share.values >= 0.9),
                f"{np.median(share.last(_WINDOW, 5)):.0%} of the completions",
            )
    elif length and not share and (cap := length.values.max()) >= _SHORTEST_CAP and np.sum(length.values == cap) >= 3:
        end = length.last(_WINDOW, 5)
        start = min(onset(length.values >= _ALL * cap), len(length) - 1)
        if np.mean(end == cap) >= 0.8 and np.ptp(length.values):
            yield from _all_cut(training, length, start, "nearly all completions")
        elif np.median(end) >= _ALL * cap and np.median(length.values[: length.tenth * 3]) < _ALL * cap:
            message = f"The mean length, {length.name}, is at its cap of {short(cap)} from step {length.steps[start]}."
            yield Sign("truncation", Weight.HINT, length, start, "completions hit the cap", message)


def _all_cut(training: Training, series: Series, start: int, how_many: str) -> Iterator[Sign]:
    if training.is_solved or (training.reward_rise >= CLEARLY and _is_at_its_best(training)):
        return  # the task is learned all the same, as when the answer comes first
    start = min(start, len(series) - 1)
    if series.span(start) < 5:
        weight = Weight.HINT
    else:
        weight = Weight.ERROR if series.span(start) >= _WINDOW and not _is_at_its_best(training) else Weight.WARNING
    message = (
        f"From step {series.steps[start]}, {how_many} are truncated at the length cap ({series.name}),"
        " so the model is trained on answers that never end."
    )
    yield Sign("truncation", weight, series, start, "completions hit the cap", message)
