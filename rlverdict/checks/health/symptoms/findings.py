"""Signs as findings, for the rules of a collapse."""

from __future__ import annotations

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.symptoms.sign import Sign, Symptom, Weight
from rlverdict.model.finding import Finding, Part
from rlverdict.model.policy import Role
from rlverdict.rules.at_steps import at_steps
from rlverdict.rules.rule import Findings


def of_symptom(facts: Health, symptom: Symptom, *roles: Role, least: int) -> Findings:
    examined = sum(
        len(series) >= least for training in facts.trainings for role in roles for series in training.all(role)
    )
    yield from (finding for _, finding in found(facts, symptom))
    return examined


def found(facts: Health, symptom: Symptom) -> list[tuple[Sign, Finding]]:
    return [(sign, _finding(sign, training.model)) for training, sign in facts.signs if sign.symptom == symptom]


def _finding(sign: Sign, model: str | None) -> Finding:
    steps = sign.series.steps[sign.start : sign.end]
    first, last = int(steps[0]), int(steps[-1])
    has_several_curves = sign.symptom in ("divergence", "mode-collapse")
    part = Part(
        fault=f"collapse of {model}",
        phrase=sign.phrase,
        # What follows soon after a sign has passed may still be its effect.
        reach=None if sign.lasts else last + max(last - first, sign.series.span() // 10),
        is_hint=sign.weight == Weight.HINT,
        kind=f"{sign.symptom} of {sign.series.curve.role}" if has_several_curves else sign.symptom,
        is_harm=sign.lasts and sign.symptom in ("no-signal", "reward", "evaluation"),
    )
    return at_steps(sign.series.curve, steps, sign.message, only_warns=sign.weight < Weight.ERROR).but(part=part)
