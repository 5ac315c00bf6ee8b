"""Do the replicas hold the same weights, and do the engines serve them?"""

from __future__ import annotations

from rlverdict.checks.rule import Check
from rlverdict.checks.weights import engine_rules, evidence_rules, facts, replica_rules

CHECK = Check(
    name="weights",
    reads=("events",),
    reads_of_baselines=lambda policy: ("events",) if policy.weights.match_baseline else (),
    uses={"weights": True},
    prepare=facts.prepare,
    judges=(
        replica_rules.replica_mismatch,
        engine_rules.engine_mismatch,
        engine_rules.engine_frozen,
        engine_rules.engines_vanished,
        engine_rules.baseline_mismatch,
        evidence_rules.evidence_incomplete,
        evidence_rules.baseline_incomplete,
    ),
    depends_on=facts.depends_on,
    describe=facts.describe,
    needs=(
        "Needs checksums from two replicas, or from the engines, in events/. In miles:"
        " --save-local-weight-checksum. Elsewhere: rlverdict.record."
    ),
)
