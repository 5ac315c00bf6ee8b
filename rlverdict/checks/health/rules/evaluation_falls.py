from __future__ import annotations

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.symptoms.findings import of_symptom
from rlverdict.rules.rule import Findings, Rule


@Rule(
    "health.evaluation-falls",
    "error",
    detects=(
        "Most evaluation scores end far below their best. It is an error when they end below half of where they began,"
        " or when other signs bear it out."
    ),
    matters="The model is getting worse at the task, whatever its training reward says.",
    causes="A hacked reward, overfitting, or answers in a form that the evaluation cannot parse.",
    action="Read evaluation completions from the best checkpoint and from the last.",
    shows="collapse",
    live="once it lasts",
)
def evaluation_falls(facts: Health) -> Findings:
    return (yield from of_symptom(facts, "evaluation", "evaluation", least=3))
