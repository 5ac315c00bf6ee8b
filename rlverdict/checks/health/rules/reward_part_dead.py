from __future__ import annotations

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.symptoms.findings import of_symptom
from rlverdict.rules.rule import Findings, Rule


@Rule(
    "health.reward-part-dead",
    "error",
    detects=(
        "One reward function paid steadily, and then gives 0 or nothing to the end. One that was always 0 is"
        " not reported."
    ),
    matters="The others keep the total alive, while the model is no longer trained for what that one measured.",
    causes="A judge or sandbox that went down and whose errors score 0, or a format that the model has dropped.",
    action="Call that function by hand on a late completion.",
    shows="collapse",
    live="once it lasts",
)
def reward_part_dead(facts: Health) -> Findings:
    return (yield from of_symptom(facts, "reward-part", "reward_part", least=8))
