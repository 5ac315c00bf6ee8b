"""Weighing a run's signs together: those that overlap in time are one story, and bear each other out."""

from __future__ import annotations

from dataclasses import replace

from rlverdict.checks.health.symptoms import completions, divergence, falls, silence
from rlverdict.checks.health.symptoms.sign import Sign, Weight
from rlverdict.checks.health.training import Training

_FINDERS = (
    silence.stuck_reward,
    silence.dead_gradient,
    silence.flat_groups,
    silence.dead_reward_parts,
    falls.reward_falls,
    falls.evaluation_falls,
    divergence.entropy_explodes,
    divergence.kl_explodes,
    divergence.gradient_explodes,
    divergence.loss_diverges,
    divergence.spikes,
    completions.truncated,
    completions.mode_collapse,
)
_HARM = ("no-signal", "reward", "evaluation")  # the others are ways to come to harm, and not the harm itself


def stories(training: Training) -> list[list[Sign]]:
    """Each has at least a warning, and its weights are those that its signs have together."""
    signs = [sign for finder in _FINDERS for sign in finder(training)]
    return [weighed for story in _overlapping(signs) if (weighed := _weighed(story))]


def _overlapping(signs: list[Sign]) -> list[list[Sign]]:
    found: list[list[Sign]] = []
    reach = float("-inf")
    for sign in sorted(signs, key=lambda sign: sign.step):
        if sign.step > reach:
            found.append([])
        found[-1].append(sign)
        reach = max(reach, _reach(sign))
    return found


def _reach(sign: Sign) -> float:
    """What follows soon after a sign has passed may still be its effect."""
    if sign.end is None:
        return float("inf")
    last = int(sign.series.steps[sign.end - 1])
    return last + max(last - sign.step, sign.series.span() // 10)


def _weighed(story: list[Sign]) -> list[Sign]:
    """Signs of one symptom are one witness: a stuck reward and flat groups say the same."""
    by_symptom: dict[object, int] = {}
    for sign in story:
        witness = (sign.symptom, sign.series.curve.role if sign.symptom in ("divergence", "mode-collapse") else None)
        by_symptom[witness] = max(by_symptom.get(witness, 0), sign.weight)
    total, heaviest = sum(by_symptom.values()), max(by_symptom.values())
    harms = [sign for sign in story if sign.lasts and sign.symptom in _HARM]
    if heaviest == Weight.ERROR:
        return story
    both_scores_fall = {"reward", "evaluation"} <= {sign.symptom for sign in harms}
    if both_scores_fall or (harms and total >= (3 if heaviest == Weight.WARNING else 4)):
        return _raised(story, max(harms, key=lambda sign: sign.weight), Weight.ERROR)
    if heaviest == Weight.WARNING:
        return story
    return _raised(story, (harms or story)[0], Weight.WARNING) if total >= 2 else []


def _raised(story: list[Sign], lead: Sign, weight: Weight) -> list[Sign]:
    return [replace(sign, weight=weight) if sign is lead else sign for sign in story]
