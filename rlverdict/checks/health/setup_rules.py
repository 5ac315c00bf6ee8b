"""Runs that are set up wrongly, though their curves may look fine."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.series import Series, final_stretch, noise, standard_error
from rlverdict.checks.health.training import Training
from rlverdict.model.phrases import number
from rlverdict.model.policy import Role
from rlverdict.rules.at_steps import at_steps
from rlverdict.rules.outcome import Chapter
from rlverdict.rules.rule import Result, Rule
from rlverdict.trial.curves import Floats

_EXTREMES: tuple[Role, ...] = ("advantage_max", "advantage_min", "reward_max", "reward_min")
_RECENT = 10  # points
_SHORT_RUN = 5  # steps


@Rule(
    "health.logprob-gap",
    "error",
    detects="The median of the last 10 points of a trainer-against-engine probability gap is over its limit.",
    matters="The engine is not sampling from the model that is being trained.",
    causes="Old or badly converted weights in the engine, another precision or temperature, or a tokenizer mismatch.",
    action="A gap from the first step points to configuration; one that grows points to the weight sync.",
    tuning="`[health.gap_limits]` overrides a limit or adds a metric.",
    shows="engine gap",
    live="once it lasts",
)
def logprob_gap(facts: Health) -> Result:
    breaches, examined = [], 0
    for curve in facts.run.curves:
        limit, (steps, values) = curve.gap_limit(facts.policy.health.gap_limits), curve.finite()
        if limit is None or not values.any():  # a trainer that reuses the engine's probabilities logs 0
            continue
        examined += 1
        values = np.abs(values) if curve.role == "engine_gap" else values  # some estimates of a KL have a sign
        if (median := float(np.median(values[-_RECENT:]))) > limit:
            over = values > limit
            recent = max(0, len(over) - _RECENT)
            start = final_stretch(over[: recent + int(np.argmax(over[recent:])) + 1])
            message = (
                f"Trainer and engine disagree from step {steps[start]}: the median of the last"
                f" {min(len(steps), _RECENT)} points of {curve.name} is {number(median)},"
                f" over its limit of {number(limit)}."
            )
            chapter = Chapter(story=f"engine gap of {curve.model}", phrase=curve.name, is_echo=True)
            breaches.append(replace(at_steps(curve, steps[start:][over[start:]], message), chapter=chapter))
    return Result(examined, breaches)


@Rule(
    "health.groups-of-one",
    "error",
    detects="At every step the largest and smallest advantage are the largest and smallest score.",
    matters=(
        "No baseline is taken off, so every sample with a positive score is reinforced, however poor for its prompt."
    ),
    causes=(
        "A group-based estimator with one sample for each prompt, as with verl's `rollout.n=1`; or group ids"
        " that differ within a group."
    ),
    action="Sample several completions for each prompt.",
    tuning="Turn it off under `[rules]` for plain REINFORCE.",
    live="once it lasts",
)
def groups_of_one(facts: Health) -> Result:
    breaches, examined = [], 0
    for training in facts.trainings:
        extremes = [series for role in _EXTREMES if (series := training.main(role)) and len(series) >= 3]
        if len(extremes) < len(_EXTREMES) or not all(
            np.array_equal(each.steps, extremes[0].steps) for each in extremes
        ):
            continue
        examined += 1
        top, values = extremes[0], np.array([series.values for series in extremes])
        if _are_the_scores(values[:2], values[2:]):
            message = (
                f"The advantages are the scores themselves at all {top.span():,} steps, as with groups of one:"
                f" {top.name} and its minimum follow the score's."
            )
            breaches.append(at_steps(top.curve, top.steps, message))
    return Result(examined, breaches)


def _are_the_scores(advantages: Floats, scores: Floats) -> bool:
    """Each has a row of maxima and one of minima."""
    if not scores.any() or not advantages.any() or np.array_equal(scores[0], -scores[1]):
        return False  # scores of 1 and -1 give those advantages in a group of two as well
    # Scores that take many values cannot be in proportion to the advantages by chance, whatever the factor.
    factor = np.abs(advantages).sum() / np.abs(scores).sum() if len(np.unique(scores)) > 6 or not scores[1].any() else 1
    return bool(np.allclose(advantages, factor * scores, rtol=0.01, atol=2e-3 * np.abs(advantages).max()))


@Rule(
    "health.no-preference",
    "error",
    detects=(
        "In preference training, the margin between chosen and rejected is 0 for `no_signal_after` steps or more and"
        " never leaves it. A margin that only wobbles about 0 for a hundred steps warns."
    ),
    matters="The model has learned no preference.",
    causes=(
        "The reference is the policy itself, chosen and rejected are truncated to the same text, or nothing is"
        " trainable."
    ),
    action="Decode one pair after tokenisation, and see that the reference's weights are a copy.",
    live="once it lasts",
)
def no_preference(facts: Health) -> Result:
    margins = [
        margin for training in facts.trainings if (margin := _margin(training)) and margin.span() >= training.patience
    ]
    breaches = []
    for margin in margins:
        end = margin.values[-max(len(margin) // 3, 1) :]
        is_nothing = np.abs(margin.values).max() < 1e-4
        is_noise = (
            margin.span() >= 100
            and len(end) >= 3
            and end.mean() < 2 * standard_error(noise(margin.values), len(end), len(margin))
        )
        if is_nothing or is_noise:
            message = (
                f"Chosen and rejected answers never separate in {margin.span():,} steps: {margin.name} stays"
                " where it began."
            )
            breaches.append(at_steps(margin.curve, margin.steps, message, only_warns=not is_nothing))
    return Result(len(margins), breaches)


def _margin(training: Training) -> Series | None:
    """Without a margin, DPO's loss tells as much: it is ln 2 while the margin is 0."""
    if margin := training.main("preference_margin"):
        return margin
    loss = training.main("preference_loss")
    return (
        replace(loss, values=math.log(2) - loss.values) if loss and abs(loss.values[0] - math.log(2)) < 0.01 else None
    )


@Rule(
    "health.lr-zero",
    "error",
    detects=(
        "The learning rate is 0 for at least the last half of the run. It only warns for the last"
        " `no_signal_after` steps, or where other curves show that the model did learn."
    ),
    matters="Those steps changed no weight.",
    causes="A schedule that is shorter than the run, a warm-up longer than it, or a scheduler that was never stepped.",
    action="Compare the scheduler's number of steps with the trainer's.",
    live="once it lasts",
)
def lr_zero(facts: Health) -> Result:
    breaches, examined = [], 0
    for training in facts.trainings:
        rate = training.main("learning_rate")
        if not rate or rate.curve.is_rounded or rate.span() < _SHORT_RUN or len(rate) < 2:
            continue
        examined += 1
        start = final_stretch(rate.values == 0)
        if not start or (rate.span(start) >= training.patience and len(rate) - start >= 3):
            is_serious = rate.span(start) * 2 >= rate.span() and (start > 0 or not training.has_learned)
            extent = f"from step {rate.steps[start]} to the end" if start else "throughout"
            message = f"The learning rate, {rate.name}, is 0 {extent}, so {rate.span(start):,} steps changed no weight."
            breaches.append(at_steps(rate.curve, rate.steps[start:], message, only_warns=not is_serious))
    return Result(examined, breaches)
