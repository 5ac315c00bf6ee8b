"""Ways in which a trial's metrics can be unlike its baseline's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from rlverdict.checks import inputs
from rlverdict.checks.curve_breach import at_steps
from rlverdict.checks.metrics.comparison import Comparison
from rlverdict.checks.metrics.facts import Compared, Pair
from rlverdict.checks.metrics.holes import explained
from rlverdict.checks.rule import Breach, Rule
from rlverdict.evidence import names
from rlverdict.evidence.curves import Curve, Integers
from rlverdict.verdict import Citation
from rlverdict.words import apart, counted, listed, named, span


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
def mismatch(facts: Compared) -> list[Breach] | None:
    breaches = []
    for pair in facts.pairs.values():
        if pair.trial and (comparison := pair.comparison) and len(steps := comparison.disagreeing):
            first = int(steps[0])
            cited = [curve.cite(first) for _, curve in pair.baselines if first in curve.steps]
            breach = at_steps(pair.trial, steps, _mismatch(pair, comparison, facts.policy.mode), *cited)
            breaches.append(replace(breach, metric=pair.name))
    return breaches if facts.points else None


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
def missing(facts: Compared) -> list[Breach] | None:
    trial, required = facts.trial, facts.policy.required
    if required is None:
        required = ["train/loss", "train/grad_norm"] if trial.curves.from_events and facts.subject.baselines else []
    absent = [pair for pair in facts.pairs.values() if not pair.trial]
    breaches = [
        Breach(
            f"The baseline has the metric {pair.name}, but the trial does not.",
            [curve.cite(curve.steps[0]) for _, curve in pair.baselines],
            metric=pair.name,
            model=pair.baselines[0][1].model,
        )
        for pair in absent
        if not _only_in_holes(facts, pair.baselines[0][1])
    ]
    known = [*(c.name for c in trial.curves), *(n for _, n in trial.curves.ambiguous), *(p.name for p in absent)]
    searched = [Citation(path=curve.parts[0].path) for curve in trial.curves][:1]
    breaches += [
        Breach(f"The metric {name} is required, but the trial does not have it.", searched, metric=name)
        for name in required
        if not any(names.matches(have, [name]) for have in known)
    ]
    breaches = [replace(breach, explained_by=inputs.metrics_gap([trial])) for breach in breaches]
    return breaches if breaches or facts.policy.required else None


def _only_in_holes(facts: Compared, baseline: Curve) -> bool:
    bare = [n for hole in facts.holes if hole.run is facts.trial for n in range(hole.first, hole.last + 1)]
    return bool(bare) and bool(np.isin(baseline.rollouts(), bare).all())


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
def steps_differ(facts: Compared) -> list[Breach] | None:
    found = [side for pair in facts.pairs.values() for side in _one_sided(facts, pair) if len(side[1])]
    if not found:
        return None
    # The steps of a baseline's curve are those that the trial lacks, and the other way round.
    gaps = {True: inputs.metrics_gap([facts.trial]), False: inputs.metrics_gap(facts.subject.baselines)}
    by_gap = {gap: [side for side in found if gaps[bool(side[0].baseline)] is gap] for gap in gaps.values()}
    return [replace(_lacking(sides), explained_by=gap) for gap, sides in by_gap.items() if sides]


def _lacking(found: list[tuple[Curve, Integers]]) -> Breach:
    steps = np.unique(np.concatenate([own for _, own in found]))
    curve, own = min(found, key=lambda side: side[1][0])
    lacking, having = ("trial", "baseline") if curve.baseline else ("baseline", "trial")
    metrics = list(dict.fromkeys(curve.name for curve, _ in found))
    message = f"The {lacking} lacks {named('step', own.tolist())} of {curve.name}, which the {having} has."
    if len(metrics) > 1:
        message += f" In all, {counted(len(steps), 'step')} of {listed(metrics, 3)} cannot be compared."
    only = metrics[0] if len(metrics) == 1 else None
    return replace(at_steps(curve, own, message), count=len(steps), last_step=int(steps[-1]), metric=only)


def _one_sided(facts: Compared, pair: Pair) -> Iterator[tuple[Curve, Integers]]:
    """A curve, and its steps that the other side lacks outside its reported holes."""
    if pair.trial is None:
        return
    own, theirs = pair.trial.steps, [curve.steps for _, curve in pair.baselines]
    if all(np.array_equal(own, steps) for steps in theirs):
        return
    due = reduce(np.intersect1d if facts.policy.mode == "band" else np.union1d, theirs)
    lacking = np.setdiff1d(due if facts.policy.mode == "step" else due[-facts.policy.window :], own)
    lacking = lacking[~explained(lacking, pair.trial, facts.trial, facts.holes)]
    for _, curve in pair.baselines:
        yield curve, np.intersect1d(lacking, curve.steps)
    if facts.policy.mode == "step":
        extra = np.setdiff1d(own, np.concatenate(theirs))
        for run, curve in pair.baselines:
            extra = extra[~explained(extra, curve, run, facts.holes)]
        yield pair.trial, extra
