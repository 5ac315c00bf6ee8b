"""Values that are wrong whatever the baseline did."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rlverdict.checks import inputs
from rlverdict.checks.curve_breach import at_steps
from rlverdict.checks.metrics.facts import Compared
from rlverdict.checks.rule import Breach, Rule, Unchecked
from rlverdict.evidence import names
from rlverdict.evidence.curves import Curve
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
def nonfinite(facts: Compared) -> list[Breach] | None:
    breaches, could_fail = [], False
    own = facts.trial.curves.by_key
    for key in dict.fromkeys([*own, *facts.pairs]):
        pair = facts.pairs.get(key)
        curves = [*filter(None, [own.get(key)]), *(curve for _, curve in (pair.baselines if pair else ()))]
        serious = pair is not None or _must_be_finite(facts, curves[0])
        could_fail |= key in own and (pair is not None or curves[0].is_named(facts.vital_globs))
        for curve in curves if key in own else ():
            if len(steps := curve.steps[~np.isfinite(curve.values)]):
                where = f"step {steps[0]}" if len(steps) == 1 else f"{len(steps):,} steps, first at step {steps[0]}"
                whose = "baseline's" if curve.baseline else "metric"
                breach = at_steps(curve, steps, f"The {whose} {curve.name} is not a finite number at {where}.")
                breaches.append(replace(breach, only_warns=not serious, metric=pair.name if pair else curve.name))
                break
    return breaches if could_fail else Unchecked(breaches)


def _must_be_finite(facts: Compared, curve: Curve) -> bool:
    return curve.is_named(facts.vital_globs) or facts.is_compared(curve.name)


def _bounded(facts: Compared, glob: str) -> list[Curve]:
    return [c for c in facts.trial.curves if names.matches(c.name, [glob]) and not np.isnan(c.values).all()]


@Rule(
    "metrics.out-of-bounds",
    "error",
    detects="A value is outside the bounds that the policy gives its metric.",
    matters="You have said that a healthy run stays within them.",
    causes="Whatever moves that metric: a KL that runs away, an entropy that collapses, responses that hit the cap.",
    action="Look at the plot in the report to tell a spike from a trend.",
    tuning='`[metrics.bounds."NAME"]` with `min` and `max`.',
)
def out_of_bounds(facts: Compared) -> list[Breach] | None:
    breaches, applied = [], False
    for glob, bounds in facts.policy.bounds.items():
        low = -np.inf if bounds.min is None else bounds.min
        high = np.inf if bounds.max is None else bounds.max
        for curve in _bounded(facts, glob):
            # An infinity is beyond its bound, unless it is an error of its own already.
            steps, values = curve.finite() if _must_be_finite(facts, curve) else (curve.steps, curve.values)
            applied = True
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
    return list(distinct.values())[::-1] if applied else None


@inputs.LIMIT_UNUSED
def bound_unused(facts: Compared) -> list[Breach] | None:
    breaches = []
    for glob in facts.policy.bounds:
        if not _bounded(facts, glob):
            is_ambiguous = any(names.matches(name, [glob]) for _, name in facts.trial.curves.ambiguous)
            gap = inputs.metrics_gap([facts.trial], is_ambiguous)
            breaches.append(inputs.unused(f"bounds for {glob}", "the trial has no value of such a metric", glob, gap))
    return breaches
