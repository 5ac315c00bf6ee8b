"""Values that are wrong whatever the baseline did."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from rlverdict.checks.metrics.facts import Compared
from rlverdict.model.phrases import apart, counted
from rlverdict.rules import inputs
from rlverdict.rules.at_steps import at_steps
from rlverdict.rules.outcome import Chapter
from rlverdict.rules.rule import Breach, Result, Rule
from rlverdict.trainers import names
from rlverdict.trial.curves import Curve
from rlverdict.trial.run import METRIC_KINDS

_OF_SOME_SAMPLES = re.compile(r"^(eval_)?rewards_(?!margins|chosen|rejected|accuracies)|terminated_length$")
_ENOUGH_TO_TELL = 10  # points
_SCALE_FOUND_WITHIN = 20  # steps


@Rule(
    "metrics.nonfinite",
    "error",
    detects=(
        "A loss, gradient norm, reward, gap metric or compared metric is null, NaN or infinite. In any other metric it"
        " only warns, as it does for the few steps that a loss scaler skips. A reward function may have no value."
    ),
    matters="The step was skipped or the weights were spoiled, and most dashboards just leave the point out.",
    causes="A NaN reward or advantage, an overflow in half precision, or a batch without one trainable token.",
    action="Look at that step's rewards and advantages, and at whether the values recover.",
    tuning=(
        "Waive the steps at which a value is known not to be finite, or take a metric's role away under"
        " `[metrics.roles]`."
    ),
)
def nonfinite(facts: Compared) -> Result:
    breaches, examined = [], 0
    pairs = {pair.trial: pair for pair in facts.pairs.values() if pair.trial}
    for curve in facts.trial.curves:
        pair = pairs.get(curve)
        examined += pair is not None or facts.is_vital(curve)
        sides = (curve, *(baseline for _, baseline in (pair.baselines if pair else ())))
        side = next((side for side in sides if not np.isfinite(side.values).all()), None)
        if side is None or _may_have_no_value(side):
            continue
        steps = side.steps[~np.isfinite(side.values)]
        where = f"step {steps[0]}" if len(steps) == 1 else f"{len(steps):,} steps, first at step {steps[0]}"
        whose = "baseline's" if side.baseline else "metric"
        message = f"The {whose} {side.name} is not a finite number at {where}."
        passing = _is_passing(side) or (facts.trial.is_live and _may_yet_pass(side))
        if _is_passing(side):
            message += " The run goes on, as it does when a loss scaler skips a step." * (side.role == "grad_norm")
        breach = at_steps(side, steps, message, only_warns=passing or not (pair or _must_be_finite(facts, curve)))
        breaches.append(replace(breach, metric=pair.name if pair else curve.name))
    return Result(examined, _as_stories(breaches))


def _may_have_no_value(curve: Curve) -> bool:
    """A reward function returns None for the prompts of another task, and a mean over no samples is NaN."""
    return (
        not np.isinf(curve.values).any()
        and bool(_OF_SOME_SAMPLES.search(names.flat(curve.name)))
        and curve.role != "reward"
    )


def _is_passing(curve: Curve) -> bool:
    """A few bad points that the run recovers from. A loss scaler also skips several first steps to find its scale."""
    bad = ~np.isfinite(curve.values)
    if curve.role not in ("grad_norm", "engine_gap") or curve.from_log or len(bad) < _ENOUGH_TO_TELL:
        return False
    first_good = int(np.argmin(bad))
    settles = (
        not bad.all() and curve.steps[first_good] - curve.steps[0] <= _SCALE_FOUND_WITHIN and first_good * 3 <= len(bad)
    )
    in_a_row = bad[first_good:-2] & bad[first_good + 1 : -1] & bad[first_good + 2 :]
    return settles and bad[first_good:].mean() <= 0.1 and not in_a_row.any() and not bad[-2:].all()


def _may_yet_pass(curve: Curve) -> bool:
    """In a running trial: whether good values from now on would make `_is_passing` true."""
    bad = ~np.isfinite(curve.values)
    if curve.role not in ("grad_norm", "engine_gap") or curve.from_log:
        return False
    first_good = len(bad) if bad.all() else int(np.argmin(bad))
    later = bad[first_good:]
    is_late = curve.steps[min(first_good, len(bad) - 1)] - curve.steps[0] > _SCALE_FOUND_WITHIN
    return not is_late and not (later[:-2] & later[1:-1] & later[2:]).any()


def _as_stories(breaches: list[Breach]) -> list[Breach]:
    """When the weights are spoiled, every metric turns NaN at once."""
    at_step = Counter((breach.model, breach.step) for breach in breaches)
    return [
        replace(
            breach,
            chapter=Chapter(story=f"NaN of {breach.model} at {breach.step}", phrase=breach.metric or "", is_echo=True),
        )
        if at_step[breach.model, breach.step] > 3
        else breach
        for breach in breaches
    ]


def _must_be_finite(facts: Compared, curve: Curve) -> bool:
    return facts.is_vital(curve) or facts.is_compared(curve)


def _bounded(facts: Compared, glob: str) -> list[Curve]:
    return [c for c in facts.trial.curves if c.is_named([glob]) and not np.isnan(c.values).all()]


@Rule(
    "metrics.out-of-bounds",
    "error",
    detects=(
        "A value is outside the bounds that the policy gives its metric; or, by `over`, all of them, the last"
        " or the median."
    ),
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
            if bounds.over != "every":
                applied += not facts.trial.is_live
                breaches += [] if facts.trial.is_live else _beyond_as_a_whole(curve, bounds.over, low, high)
                continue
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


def _beyond_as_a_whole(curve: Curve, over: str, low: float, high: float) -> list[Breach]:
    """A value that is not finite is within no bounds, but a reward function may have none at the last step."""
    steps, values = curve.finite()
    if over == "last" or not len(values):
        steps, values = (steps, values) if _may_have_no_value(curve) else (curve.steps, curve.values)
        what, steps, value = "The last value", steps[-1:], float(values[-1])
    elif over == "median":
        with np.errstate(invalid="ignore", over="ignore"):
            what, value = "The median", float(np.nanmedian(curve.values))
    else:
        nearest = int(np.argmin(np.where(values < low, low - values, np.where(values > high, values - high, 0))))
        what, steps, value = "The best value", steps[nearest:][:1], float(values[nearest])
    if np.isfinite(value) and low <= value <= high:
        return []
    is_high = value > high or not np.isfinite(low)
    shown, limit = apart(value, high if is_high else low)
    where = f" at step {steps[0]}" if over != "median" else ""
    side = "outside its bound" if not np.isfinite(value) else "above its maximum" if is_high else "below its minimum"
    return [at_steps(curve, steps, f"{what} of {curve.name} is {shown}{where}, {side} of {limit}.")]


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
