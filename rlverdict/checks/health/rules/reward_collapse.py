from __future__ import annotations

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.symptoms.findings import of_symptom
from rlverdict.rules.rule import Findings, Rule


@Rule(
    "health.reward-collapse",
    "error",
    detects=(
        "The mean reward ends at half its best level or less, far beyond its own noise. A smaller fall, or a long"
        " outage that recovers, warns unless other signs bear it out."
    ),
    matters="The last checkpoint is worse than an earlier one.",
    causes="Too high a learning rate, off-policy drift, a reward server that fails, or a curriculum that got harder.",
    action="Take a checkpoint from before the fall, and compare completions from both sides of it.",
    shows="collapse",
    live="once it lasts",
)
def reward_collapse(facts: Health) -> Findings:
    return (yield from of_symptom(facts, "reward", "reward", least=8))
