"""Runs that learn nothing, or learn from an engine that is not the trainer's model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rlverdict.checks.curve_breach import at_steps
from rlverdict.checks.health.facts import Health
from rlverdict.checks.rule import Result, Rule
from rlverdict.words import number

_SHORT_RUN = 5
_RECENT = 10


def _final_stretch(holds: NDArray[np.bool_]) -> int:
    """Where the last unbroken stretch of true values starts; the length, if the last is false."""
    return int(np.flatnonzero(np.append(True, ~holds))[-1])


@Rule(
    "health.no-signal",
    "error",
    detects=(
        "The gradient norm or the mean reward is exactly 0 for the last `no_signal_after` points, or the gradient"
        " norm is 0 throughout. A reward that was always 0 only warns while gradients flow."
    ),
    matters="From there on the run spends compute and learns nothing.",
    causes="A broken reward function or answer parser, responses cut off at the length cap, or a collapsed policy.",
    action="Read a few completions from the first such step, with their rewards.",
    tuning="`[health] no_signal_after`.",
)
def no_signal(facts: Health) -> Result:
    curves, enough = facts.run.curves, facts.policy.health.no_signal_after
    breaches, could_fail, flowing = [], False, set()
    gradients = curves.in_role("grad_norm")
    unknown = facts.run.ambiguous(lambda curve: curve.role == "grad_norm")
    for curve in (*gradients, *curves.in_role("reward")):
        is_gradient = any(curve is gradient for gradient in gradients)
        steps, values = curve.finite()
        start = _final_stretch(values == 0)
        zeros = len(steps) - start
        dead = zeros >= enough or (is_gradient and start == 0 and zeros >= _SHORT_RUN)
        if is_gradient and start and not dead:
            flowing.add(curve.model)
        only_warns = (
            not is_gradient and start == 0 and bool(flowing & {curve.model} or (flowing and curve.model is None))
        )
        could_fail |= start > 0 or (dead and not only_warns)
        if dead:
            what = f"The {'gradient norm' if is_gradient else 'mean reward'}, {curve.name}, is exactly 0"
            when = (
                f"at all {zeros:,} points" if start == 0 else f"from step {steps[start]} to the end, {zeros:,} points"
            )
            remark = " Gradients do flow, as in distillation or SFT." if only_warns else ""
            breach = at_steps(curve, steps[start:], f"{what} {when}.{remark}", only_warns=only_warns)
            may_flow = not (is_gradient or start or only_warns)
            breaches.append(replace(breach, excused_by=unknown if may_flow else ()))
    return Result(could_fail, breaches)


@Rule(
    "health.logprob-gap",
    "error",
    detects="The median of the last 10 points of a trainer-against-engine probability gap is over its limit.",
    matters="The engine is not sampling from the model that is being trained.",
    causes="Old or badly converted weights in the engine, another precision or temperature, or a tokenizer mismatch.",
    action="A gap from the first step points to configuration; one that grows points to the weight sync.",
    tuning="`[health.gap_limits]` overrides a limit or adds a metric.",
)
def logprob_gap(facts: Health) -> Result:
    breaches, judged = [], False
    for curve in facts.run.curves:
        if (limit := curve.gap_limit(facts.policy.health.gap_limits)) is None:
            continue
        steps, values = curve.finite()
        if not values.any():  # a trainer that reuses the engine's probabilities logs 0, which proves nothing
            continue
        judged, median = True, float(np.median(values[-_RECENT:]))
        if median > limit:
            over = values > limit
            recent = max(0, len(over) - _RECENT)
            start = _final_stretch(over[: recent + int(np.argmax(over[recent:])) + 1])
            message = (
                f"Trainer and engine disagree from step {steps[start]}: the median of the last"
                f" {min(len(steps), _RECENT)} points of {curve.name} is {number(median)},"
                f" over its limit of {number(limit)}."
            )
            breaches.append(at_steps(curve, steps[start:][over[start:]], message))
    return Result(judged, breaches)
