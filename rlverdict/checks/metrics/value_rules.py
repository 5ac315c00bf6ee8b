"""Values that are wrong whatever the baseline did."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rlverdict.checks import inputs
from rlverdict.checks.curve_breach import at_steps
from rlverdict.checks.metrics.facts import Compared
from rlverdict.checks.rule import Result, Rule
from rlverdict.evidence.curves import Curve
from rlverdict.evidence.run import METRIC_KINDS
from rlverdict.words import apart, counted


@Rule(
    "metrics.nonfinite",
    "error",
    detects=(
        "A loss, gradient norm, gap metric or compared metric is null, NaN or infinite."
        " In any other metric it only warns."
    ),
    matters="The step was skipped or the weights were spoiled, and most dashboards just leave the point out.",
    causes="A NaN reward or advantage, an overflow in half precision, or a batch without one trainable token.",
    action="Look at that step's rewards and advantages, and at whether the values recover.",
    tuning="Waive the steps at which a loss scaler is known to overflow.",
)
def nonfinite(facts: Compared) -> Result:
    breaches, examined = [], 0
    pairs = {pair.trial: pair for pair in facts.pairs.values() if pair.trial}
    for curve in facts.trial.curves:
        pair = pairs.get(curve)
        examined += pair is not None or facts.is_vital(curve)
        for side in (curve, *(baseline for _, baseline in (pair.baselines if pair else ()))):
            if len(steps := side.steps[~np.isfinite(side.values)]):
                where = f"step {steps[0]}" if len(steps) == 1 else f"{len(steps):,} steps, first at step {steps[0]}"
                whose = "baseline's" if side.baseline else "metric"
                breach = at_steps(side, steps, f"The {whose} {side.name} is not a finite number at {where}.")
                serious = pair is not None or _must_be_finite(facts, curve)
                breaches.append(replace(breach, only_warns=not serious, metric=pair.name if pair else curve.name))
                break
    return Result(examined, breaches)


def _must_be_finite(facts: Compared, curve: Curve) -> bool:
    return facts.is_vital(curve) or facts.is_compared(curve)


def _bounded(facts: Compared, glob: str) -> list[Curve]:
    return [c for c in facts.trial.curves if c.is_named([glob]) and not np.isnan(c.values).all()]


@Rule(
    "metrics.out-of-bounds",
    "error",
    detects="A value is outside the bounds that the policy gives its metric.",
    matters="You have said that a healthy run stays within them.",
    causes="Whatever moves that metric: a KL that runs away, an entropy that collapses, responses that hit the cap.",
    action="Look at the plot in the report to tell a spike from a trend.",
    tuning='`[metrics.bounds."NAME"]` with `min` and `max`.',
)
def out_of_bounds(facts: Compared) -> Result:
    breaches, applied = [], 0
    for glob, bounds in facts.policy.bounds.items():
        low = -np.inf if bounds.min is None else bounds.min
        high = np.inf if bounds.max is None else bounds.max
        for curve in _bounded(facts, glob):
            # An infinity is beyond its bound, unless it is an error of its own already.
            steps, values = curve.finite() if _must_be_finite(facts, curve) else (curve.steps, curve.values)
            applied += 1
            if (outside := (values < low) | (values > high)).any():
                first = float(values[outside][0])
                value, limit = apart(first, low if first < low else high)
                message = (
                    f"The metric {curve.name} is {value} at step {steps[outside][0]},"
                    f" {'below its minimum' if first < low else 'above its maximum'} of {limit}."
                    f" It is out of bounds at {counted(int(outside.sum()), 'step')}."
                )
                breaches.append(at_steps(curve, steps[outside], message))
    # Overlapping bounds can report one fault twice; one finding a step keeps a waiver from hiding another.
    distinct = {(breach.model, breach.metric, breach.step, breach.last_step): breach for breach in reversed(breaches)}
    return Result(applied, list(distinct.values())[::-1])


@inputs.LIMIT_UNUSED
def bound_unused(facts: Compared) -> Result:
    trial, breaches = facts.trial, []
    for glob in facts.policy.bounds:
        if not _bounded(facts, glob):
            ambiguous = [hole for curve, hole in trial.curves.ambiguous.values() if curve.is_named([glob])]
            why = "the trial has no value of such a metric"
            breaches.append(
                inputs.unused(f"bounds for {glob}", why, glob, [*trial.unreadable(*METRIC_KINDS), *ambiguous])
            )
    return Result(0, breaches)
