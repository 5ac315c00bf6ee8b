from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.series import Series, noise, standard_error
from rlverdict.checks.health.training import Training
from rlverdict.rules.at_steps import at_steps
from rlverdict.rules.rule import Findings, Rule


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
def no_preference(facts: Health) -> Findings:
    margins = [
        margin for training in facts.trainings if (margin := _margin(training)) and margin.span() >= training.patience
    ]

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
            yield at_steps(margin.curve, margin.steps, message, only_warns=not is_nothing)
    return len(margins)


def _margin(training: Training) -> Series | None:
    """Without a margin, DPO's loss tells as much: it is ln 2 while the margin is 0."""
    if margin := training.main("preference_margin"):
        return margin
    loss = training.main("preference_loss")
    return (
        replace(loss, values=math.log(2) - loss.values) if loss and abs(loss.values[0] - math.log(2)) < 0.01 else None
    )
