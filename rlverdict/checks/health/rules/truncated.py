from __future__ import annotations

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.symptoms.findings import of_symptom
from rlverdict.rules.rule import Findings, Rule


@Rule(
    "health.truncated",
    "error",
    detects=(
        "For the last 20 steps, 95% of the completions are cut at the length cap and the reward has not risen."
        " Without a truncation metric, a mean length that sits on its cap counts."
    ),
    matters="The model is rewarded on answers that never end, and unlearns to stop.",
    causes="A cap that is too low for the task, a wrong end token or chat template, or a reward that pays for length.",
    action="Read the end of a few completions. Raise the cap, or mask or penalise truncated samples.",
    shows="collapse",
    live="once it lasts",
)
def truncated(facts: Health) -> Findings:
    return (yield from of_symptom(facts, "truncation", "truncation", least=5))
