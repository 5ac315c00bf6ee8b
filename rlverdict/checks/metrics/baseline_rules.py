"""Ways in which a trial's metrics can be unlike its baseline's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from rlverdict.checks.metrics.comparison import Comparison
from rlverdict.checks.metrics.facts import Compared, Pair
from rlverdict.checks.metrics.seed_rule import seed_holes
from rlverdict.model.phrases import apart, counted, listed, named, span
from rlverdict.model.verdict import Citation
from rlverdict.rules.at_steps import at_steps
from rlverdict.rules.rule import Breach, Result, Rule
from rlverdict.trial.curves import Curve, Integers
from rlverdict.trial.holes import Hole
from rlverdict.trial.metric_holes import steps_of
from rlverdict.trial.run import METRIC_KINDS, Run


@Rule(
    "metrics.mismatch",
    "error",
    detects="A metric differs from the baseline's: at a step, in its last window's mean, or beyond the seeds' noise.",
    matters="The run did not train as the run that you trust did.",
    causes="A change of code, data, configuration or topology; a resume that lost state; or another seed.",
    action="Look at the plot in the report, and at what the timeline shows just before the first step.",
    tuning=(
        '`rtol`, `atol`, `[metrics.tolerance."NAME"]`, `include` and `exclude`. Runs that are not deterministic'
        ' need `mode = "window"` or `"band"`.'
    ),
)
def mismatch(facts: Compared) -> Result:
    breaches, other_seed = [], seed_holes(facts)
    for pair in facts.pairs.values():
        if pair.trial and (comparison := pair.comparison) and len(steps := comparison.disagreeing):
            first = int(steps[0])
            cited = [curve.cite(first) for _, curve in pair.baselines if first in curve.steps]
            breach = at_steps(pair.trial, steps, _mismatch(pair, comparison, facts.policy.mode), *cited)
            # Window and band mode are made for one look, at the end. Many looks would find what noise makes.
            is_early = facts.trial.is_live and facts.policy.mode != "step"
            breaches.append(replace(breach, metric=pair.name, excused_by=other_seed, only_warns=is_early))
    return Result(facts.points, breaches)


def _mismatch(pair: Pair, comparison: Comparison, mode: str) -> str:
    steps, worst = comparison.disagreeing, comparison.worst_step
    trial, baseline = apart(*(comparison.first or comparison.worst))
    against = f"{trial} against {baseline}" + (" for the nearest" if len(pair.baselines) > 1 else "")
    if mode == "window":
        where = span("step", steps[0], steps[-1])
        return f"The mean of {pair.name} over {where} differs from the baseline's: {against} ({pair.slack})."
    if mode == "band":
        where = named("step", steps.tolist()) if np.all(np.diff(steps) == 1) else span("step", steps[0], steps[-1])
        return f"The metric {pair.name} stays outside the baselines' noise within {where}: a mean of {against}."
    message = f"The metric {pair.name} leaves the baseline at step {steps[0]}: {against} ({pair.slack})."
    if len(steps) > 1:
        message += (
            f" It differs at {len(steps):,} steps, most at step {worst}: {' against '.join(apart(*comparison.worst))}."
        )
    return message


@Rule(
    "metrics.missing",
    "error",
    detects="A compared metric of the baseline, or a required one, is not in the trial.",
    matters="A loss term or a monitor has gone, and with it the comparison that would have shown a change.",
    causes="A flag was turned off, the metric was renamed, or the job died before its first step.",
    action="Find what stopped logging it. If only its name changed, rename it in the policy.",
    tuning="`[metrics] required`, `exclude` and `[metrics.rename]`.",
)
def missing(facts: Compared) -> Result:
    trial, required = facts.trial, facts.policy.required
    if required is None:
        required = ["train/loss", "train/grad_norm"] if trial.curves.from_events and facts.subject.baselines else []
    absent = [pair for pair in facts.pairs.values() if not pair.trial]
    unread = trial.unreadable(*METRIC_KINDS)
    breaches = [
        Breach(
            f"The baseline has the metric {pair.name}, but the trial does not.",
            [curve.cite(curve.steps[0]) for _, curve in pair.baselines],
            metric=pair.name,
            model=pair.baselines[0][1].model,
            excused_by=[*unread, *_holes_over(pair.baselines[0][1], trial)],
        )
        for pair in absent
    ]
    known = [
        *trial.curves,
        *(curve for curve, _ in trial.curves.ambiguous.values()),
        *(p.baselines[0][1] for p in absent),
    ]
    searched = [Citation(path=curve.parts[0].path) for curve in trial.curves][:1]
    excuses = unread if trial.curves.from_events else [*unread, *trial.metric_holes]
    breaches += [
        Breach(
            f"The metric {name} is required, but the trial does not have it.", searched, metric=name, excused_by=excuses
        )
        for name in (() if trial.is_live else required)
        if not any(curve.is_named([name]) for curve in known)
    ]
    return Result(len(facts.policy.required or ()) + len(absent) + facts.points, breaches)


def _holes_over(baseline: Curve, trial: Run) -> list[Hole]:
    """The trial's holes, if they cover every rollout at which the baseline has the metric."""
    bare = [number for hole in trial.metric_holes for number in hole.rollouts]
    return trial.metric_holes if np.isin(baseline.rollouts(), bare).all() else []


@Rule(
    "metrics.steps-differ",
    "error",
    detects=(
        "A shared metric has steps on one side only. In window and band mode: the trial lacks any of the"
        " baseline's last `window` steps."
    ),
    matters="Agreement on the steps that are there says nothing of those that are not.",
    causes="The job stopped early, a resume skipped steps, or the logging interval changed.",
    action="See whether the job finished. Compare runs of one length and one logging interval.",
    tuning='`mode = "window"` lets the trial be the longer run.',
)
def steps_differ(facts: Compared) -> Result:
    groups: dict[tuple[Hole, ...], list[_OneSided]] = defaultdict(list)
    for pair in facts.pairs.values():
        for side in _one_sided(facts, pair):
            groups[side.excused_by].append(side)
    breaches = []
    for holes, sides in groups.items():
        # What a running trial lacks may be in a file that has not been flushed.
        may_come = facts.trial.is_live and all(side.curve.baseline for side in sides)
        breaches.append(replace(_lacking(sides), excused_by=holes, only_warns=may_come))
    return Result(facts.points, breaches)


class _OneSided(NamedTuple):
    curve: Curve
    steps: Integers  # that the other side lacks
    excused_by: tuple[Hole, ...]


def _lacking(found: list[_OneSided]) -> Breach:
    steps = np.unique(np.concatenate([side.steps for side in found]))
    curve, earliest, _ = min(found, key=lambda side: side.steps[0])
    lacking, having = ("trial", "baseline") if curve.baseline else ("baseline", "trial")
    metrics = list(dict.fromkeys(side.curve.name for side in found))
    message = f"The {lacking} lacks {named('step', earliest.tolist())} of {curve.name}, which the {having} has."
    if len(metrics) > 1:
        message += f" In all, {counted(len(steps), 'step')} of {listed(metrics, 3)} cannot be compared."
    only = metrics[0] if len(metrics) == 1 else None
    return replace(at_steps(curve, earliest, message), count=len(steps), last_step=int(steps[-1]), metric=only)


def _one_sided(facts: Compared, pair: Pair) -> Iterator[_OneSided]:
    if pair.trial is None:
        return
    ours, theirs = pair.trial.steps, [curve.steps for _, curve in pair.baselines]
    if all(np.array_equal(ours, steps) for steps in theirs):
        return
    due = reduce(np.intersect1d if facts.policy.mode == "band" else np.union1d, theirs)
    lacking = np.setdiff1d(due if facts.policy.mode == "step" else due[-facts.policy.window :], ours)
    for _, curve in pair.baselines:
        yield from _by_hole(curve, np.intersect1d(lacking, curve.steps), [(facts.trial, pair.trial)])
    if facts.policy.mode == "step":
        yield from _by_hole(pair.trial, np.setdiff1d(ours, np.concatenate(theirs)), pair.baselines)


def _by_hole(having: Curve, steps: Integers, lacking: list[tuple[Run, Curve]]) -> Iterator[_OneSided]:
    """The steps that lie in each hole of the runs that lack them, and then the rest."""
    for run, curve in lacking:
        for hole in (hole for hole in run.metric_holes if curve.model in (None, hole.model)):
            first, last = steps_of(hole, curve)
            if (inside := (steps >= first) & (steps <= last)).any():
                yield _OneSided(having, steps[inside], (hole,))
                steps = steps[~inside]
    if len(steps):
        yield _OneSided(having, steps, tuple(hole for run, _ in lacking for hole in run.unreadable(*METRIC_KINDS)))
