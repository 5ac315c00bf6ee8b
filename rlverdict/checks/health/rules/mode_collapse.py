from __future__ import annotations

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.symptoms.findings import of_symptom
from rlverdict.rules.rule import Findings, Rule


@Rule(
    "health.mode-collapse",
    "warning",
    detects=(
        "Entropy or length has collapsed while the reward is no better than at the start. Alone, it is reported"
        " only when both have, or when completions are a few tokens long."
    ),
    matters="The policy has settled on one short or fixed answer, and has stopped exploring.",
    causes=(
        "A length penalty that outweighs the task, too high a learning rate, or a reward that a trivial answer earns."
    ),
    action="Read a few late completions.",
    shows="collapse",
)
def mode_collapse(facts: Health) -> Findings:
    return (yield from of_symptom(facts, "mode-collapse", "entropy", "length", least=6))
