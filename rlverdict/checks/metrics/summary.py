"""What the metrics check covered, its table of differences, and its plots."""

from __future__ import annotations

import numpy as np

from rlverdict.checks.metrics.comparison import joined, last_window, values
from rlverdict.checks.metrics.facts import Compared, Pair
from rlverdict.checks.outcome import Figures, Outcome, Plot, Point
from rlverdict.evidence.curves import Curve, Floats, Integers
from rlverdict.verdict import Difference
from rlverdict.words import listed

_PLOTTED = (
    "reward", "evaluation", "preference_margin", "loss", "grad_norm", "entropy", "length", "truncation", "kl",
    "sequence_kl",    "engine_gap", "flat_groups", "mixed_groups", "learning_rate", "staleness", "reward_part",
)  # fmt: skip
_PLOTS = 200
_POINTS_IN_ALL = 16_000


def describe(facts: Compared) -> Outcome:
    differences = [
        Difference(
            metric=pair.name,
            model=model,
            points=c.points,
            disagreeing=len(c.disagreeing),
            step=c.worst_step,
            trial=c.worst[0],
            baseline=c.worst[1],
            relative=c.relative,
        )
        for (model, _), pair in facts.pairs.items()
        if (c := pair.comparison)
    ]
    return Outcome(
        coverage={
            "metrics": len(differences),
            "points": facts.points,
            "logged_metrics": len(facts.trial.curves.by_key),
        },
        method=_method(facts) if differences else None,
        notes=_notes(facts),
        differences=sorted(differences, key=lambda row: (not row.disagreeing, -row.relative)),
        figures=Figures(plots=_plots(facts)),
    )


def _method(facts: Compared) -> str:
    policy = facts.policy
    if policy.mode == "band":
        return (
            f"band: means over quarters of the run, in a Student-t prediction interval from"
            f" {len(facts.usable_baselines)} baselines, Bonferroni-corrected to a false-alarm rate of"
            f" {policy.false_alarm_rate:g} a trial"
        )
    what = "each step" if policy.mode == "step" else f"the means of the last {policy.window} shared points"
    return f"{policy.mode}: {what}, within rtol {policy.rtol:g} or atol {policy.atol:g}"


def _notes(facts: Compared) -> list[str]:
    trial, notes = facts.trial, []
    if not facts.subject.baselines and trial.curves.by_key:
        notes.append("No baseline: values were checked for NaN and against any bounds, but not compared.")
    elif others := [curve.name for key, curve in trial.curves.by_key.items() if key not in facts.pairs]:
        notes.append(f"Not compared, being excluded or not in the baseline: {listed(others, 4)}.")
    if facts.too_short and facts.points:
        notes.append(f"Not compared, having too few steps or baselines for a band: {listed(facts.too_short, 4)}.")
    if repeating := [each.file.path for each in trial.metric_jobs.segments if each.has_repeats]:
        notes.append(
            f"Steps are written several times in {listed(repeating, 2)}: the last value counts, or one that"
            " is not finite."
        )
    if unjudged := [curve.name for curve, _ in trial.curves.ambiguous.values()]:
        notes.append(f"Not judged, as their files disagree: {listed(unjudged, 4)}.")
    return notes


def _plots(facts: Compared) -> list[Plot]:
    chosen = [
        (curve, pair)
        for key, curve in facts.trial.curves.by_key.items()
        if (pair := facts.pairs.get(key))
        or facts.is_vital(curve)
        or curve.role in _PLOTTED
        or curve.is_named(facts.policy.bounds)
    ]
    chosen.sort(key=lambda each: _PLOTTED.index(each[0].role) if each[0].role in _PLOTTED else len(_PLOTTED))
    chosen.sort(key=lambda each: not (each[1] and each[1].comparison and len(each[1].comparison.disagreeing)))
    chosen = chosen[:_PLOTS]
    return [_plot(facts, curve, pair, min(300, _POINTS_IN_ALL // len(chosen))) for curve, pair in chosen]


def _plot(facts: Compared, curve: Curve, pair: Pair | None, size: int) -> Plot:
    plot = Plot(metric=pair.name if pair else curve.name, model=curve.model, trial=_thinned(*curve.finite(), size))
    for glob, bounds in facts.policy.bounds.items():
        if curve.is_named([glob]):
            plot.limits += [limit for limit in (bounds.min, bounds.max) if limit is not None]
    if (limit := curve.gap_limit(facts.subject.policy.health.gap_limits)) is not None:
        plot.limits.append(limit)
    if not pair or not pair.comparison:
        return plot
    plot.baseline = _thinned(*pair.baselines[0][1].finite(), size)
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
