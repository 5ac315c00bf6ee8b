from __future__ import annotations

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.symptoms.findings import of_symptom
from rlverdict.rules.rule import Findings, Rule


@Rule(
    "health.divergence",
    "error",
    detects=(
        "Entropy ends above 3 and five times its calm level; the KL to the reference above 10 a token, or far below 0;"
        " the gradient norm at 100 times its early size; or a supervised loss above where it began. Less than that,"
        " an excursion that passes, and repeated spikes only warn."
    ),
    matters="The policy has left the region in which its updates mean anything, and seldom comes back whole.",
    causes="Too high a learning rate, no clipping, stale or mismatched log-probabilities, or half precision.",
    action="Go back to a checkpoint from before the take-off, and look at the trainer-against-engine gap there.",
    shows="collapse",
    live="once it lasts",
)
def divergence(facts: Health) -> Findings:
    return (yield from of_symptom(facts, "divergence", "entropy", "kl", "sequence_kl", "grad_norm", "loss", least=6))
