"""The curves that the report draws, thinned out to a size that a page can hold."""

from __future__ import annotations

import numpy as np

from rlverdict.checks.metrics.comparison import joined, last_window, values
from rlverdict.checks.metrics.facts import Compared, Pair
from rlverdict.rules.figures import Figures, Plot, Point
from rlverdict.trainers import names
from rlverdict.trial.curves import NO_ROLLOUT, Curve, Floats, Integers
from rlverdict.trial.restarts import Restart

_PLOTTED = (
    "reward", "evaluation", "preference_margin", "loss", "grad_norm", "entropy", "length", "truncation", "kl",
    "sequence_kl",    "engine_gap", "flat_groups", "mixed_groups", "learning_rate", "staleness", "reward_part",
)  # fmt: skip
_PLOTS = 200
_PLOTS_WITHOUT_A_REASON = 40  # other metrics are drawn while there are fewer plots than this
_LARGE, _POINTS, _POINTS_OF_THE_REST = 12, 300, 12_000
_MARKS = 30
_STRETCHES = 40


def figures(facts: Compared) -> Figures:
    every = [(curve, facts.pairs.get(key)) for key, curve in facts.trial.curves.by_key.items()]
    every.sort(key=lambda each: _PLOTTED.index(each[0].role) if each[0].role in _PLOTTED else len(_PLOTTED))
    matter = [(curve, pair) for curve, pair in every if _matters(facts, curve, pair)]
    matter.sort(key=lambda each: _breach(*each) is None)
    others = [
        (c, p) for c, p in every if not _matters(facts, c, p) and len(c.steps) > 1 and not names.is_system(c.name)
    ]
    chosen = (matter + others[: max(0, _PLOTS_WITHOUT_A_REASON - len(matter))])[:_PLOTS]
    small = min(_POINTS // 2, _POINTS_OF_THE_REST // max(1, len(chosen)))
    plots = [
        _plot(facts, curve, pair, _POINTS if place < _LARGE else small) for place, (curve, pair) in enumerate(chosen)
    ]
    # Of one curve under two names, the second goes to the end.
    firsts = {(*plot.trial, *plot.holes): plot for plot in reversed(plots)}
    plots.sort(key=lambda plot: firsts[(*plot.trial, *plot.holes)] is not plot)
    drawn = {id(curve) for curve, _ in chosen}
    return Figures(plots=plots, unplotted=[curve.name for curve, _ in every if id(curve) not in drawn])


def _matters(facts: Compared, curve: Curve, pair: Pair | None) -> bool:
    has_a_use = (
        pair is not None or facts.is_vital(curve) or curve.role in _PLOTTED or curve.is_named(facts.policy.bounds)
    )
    return has_a_use or not np.isfinite(curve.values).all()


def _breach(curve: Curve, pair: Pair | None) -> tuple[str, int] | None:
    if pair and pair.comparison and len(pair.comparison.disagreeing):
        return "metrics.mismatch", int(pair.comparison.disagreeing[0])
    bad = curve.steps[~np.isfinite(curve.values)]
    return ("metrics.nonfinite", int(bad[0])) if len(bad) and curve.role != "reward_part" else None


def _means(steps: Integers, heights: Floats) -> list[Point]:
    """Over stretches of a curve whose level its noise would hide; else none."""
    if len(steps) < 4 * _STRETCHES:
        return []
    with np.errstate(over="ignore", invalid="ignore"):
        if not np.abs(np.diff(heights)).mean() > 0.1 * np.ptp(heights):
            return []
        stretches = zip(np.array_split(steps, _STRETCHES), np.array_split(heights, _STRETCHES), strict=True)
        return [(int(own[len(own) // 2]), float((part / len(part)).sum())) for own, part in stretches]


def _holes(curve: Curve) -> list[tuple[int, int]]:
    """If there are too many to draw, neighbours are joined."""
    edges = np.flatnonzero(np.diff(~np.isfinite(curve.values), prepend=False, append=False))
    firsts, lasts = curve.steps[edges[::2]].tolist(), curve.steps[edges[1::2] - 1].tolist()
    stride = max(1, -(-len(firsts) // _MARKS))
    return [(firsts[place], lasts[: place + stride][-1]) for place in range(0, len(firsts), stride)]


def _step_of(restart: Restart, curve: Curve) -> int:
    rollouts = curve.rollouts()
    if restart.rollout is not None and NO_ROLLOUT not in rollouts and (rollouts >= restart.rollout).any():
        return int(curve.steps[rollouts >= restart.rollout][0])
    return restart.place if restart.step is None else restart.step


def _plot(facts: Compared, curve: Curve, pair: Pair | None, size: int) -> Plot:
    plot = Plot(
        metric=pair.name if pair else curve.name,
        model=curve.model,
        trial=_thinned(*curve.finite(), size),
        mean=_means(*curve.finite()),
        holes=_holes(curve),
        restarts=[_step_of(restart, curve) for restart in facts.trial.restarts[:_MARKS]],
        breach=_breach(curve, pair),
    )
    for glob, bounds in facts.policy.bounds.items():
        if curve.is_named([glob]):
            plot.limits += [limit for limit in (bounds.min, bounds.max) if limit is not None]
    if (limit := curve.gap_limit(facts.trial.naming.gap_limits)) is not None:
        plot.limits.append(limit)
    if not pair or not pair.comparison:
        return plot
    plot.baseline = _thinned(*pair.baselines[0][1].finite(), size)
    for points, side in ((plot.trial, curve), (plot.baseline, pair.baselines[0][1])):  # for the label at that step
        steps, heights = side.finite()
        at = steps == (plot.breach[1] if plot.breach else steps[-1])
        points[:] = sorted({*points, *zip(steps[at].tolist(), heights[at].tolist(), strict=True)})
    if (band := pair.comparison.band) is not None:
        steps, low, high = (column.to_numpy() for column in band.get_columns())
    else:
        table = joined(curve, [baseline for _, baseline in pair.baselines], in_all=False)
        table = last_window(table, facts.policy.window) if facts.policy.mode == "window" else table
        steps, theirs = table["step"].to_numpy(), values(table)[1]
        if facts.policy.mode == "window":
            theirs = np.repeat((theirs / len(steps)).sum(axis=1, keepdims=True), len(steps), axis=1)
        with np.errstate(over="ignore"):
            slack = np.maximum(pair.slack.atol, pair.slack.rtol * np.abs(theirs))
            low, high = np.nanmin(theirs - slack, axis=0), np.nanmax(theirs + slack, axis=0)
    starts = np.unique(np.linspace(0, len(steps) - 1, size // 2).astype(int))
    lows, highs = (np.nan_to_num(edge.reduceat(side, starts)) for edge, side in ((np.minimum, low), (np.maximum, high)))
    plot.band = list(zip(steps[starts].tolist(), lows.tolist(), highs.tolist(), strict=True))
    return plot


def _thinned(steps: Integers, heights: Floats, size: int) -> list[Point]:
    """The lowest and highest point of each stretch, so that a spike survives."""
    if len(steps) > size:
        width = -(-len(steps) // (size // 2))
        padded = np.pad(heights, (0, -len(steps) % width), mode="edge").reshape(-1, width)
        starts = np.arange(len(padded)) * width
        keep = np.unique([0, len(steps) - 1, *(starts + padded.argmin(axis=1)), *(starts + padded.argmax(axis=1))])
        steps, heights = steps[keep], heights[keep]
    return list(zip(steps.tolist(), heights.tolist(), strict=True))
