"""Do the replicas hold the same weights, and do the engines serve them?"""

from __future__ import annotations

from rlverdict.checks.weights import comparison_rule, engine_rules, evidence_rules, facts, replica_rules, trainer_rules
from rlverdict.rules.rule import Check

CHECK = Check(
    name="weights",
    asks="Do the weights move, agree between replicas, reach the engines and survive a resume?",
    reads=("events",),
    reads_of_baselines=lambda policy: ("events",) if policy.weights.match_baseline else (),
    uses={"weights": True},
    prepare=facts.prepare,
    judges=(
        trainer_rules.resume_mismatch,
        replica_rules.replica_mismatch,
        trainer_rules.frozen,
        engine_rules.engine_mismatch,
        engine_rules.engine_frozen,
        comparison_rule.engine_differs,
        engine_rules.engines_vanished,
        engine_rules.baseline_mismatch,
        evidence_rules.evidence_incomplete,
        evidence_rules.baseline_incomplete,
    ),
    depends_on=facts.depends_on,
    describe=facts.describe,
    needs=(
        "Needs checksums of the trainer or of the engines in events/. In miles:"
        " --save-local-weight-checksum. Elsewhere: rlverdict.record."
    ),
)
