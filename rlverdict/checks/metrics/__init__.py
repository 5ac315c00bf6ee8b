"""Are the metrics finite, within their bounds, and like the baseline's?"""

from __future__ import annotations

from rlverdict.checks.metrics import (
    baseline_rules,
    evidence_rules,
    facts,
    policy_rules,
    seed_rule,
    summary,
    value_rules,
)
from rlverdict.rules.rule import Check

CHECK = Check(
    name="metrics",
    asks="Are the metrics finite, within their bounds, and like the baseline's?",
    reads=("events", "metrics"),
    reads_of_baselines=lambda policy: ("events", "metrics"),
    uses={"metrics": True, "health": {"gap_limits"}, "baseline": True},
    prepare=facts.prepare,
    judges=(
        baseline_rules.mismatch,
        value_rules.nonfinite,
        baseline_rules.missing,
        baseline_rules.steps_differ,
        value_rules.out_of_bounds,
        value_rules.bound_unused,
        seed_rule.different_seed,
        evidence_rules.nothing_compared,
        evidence_rules.evidence_incomplete,
        evidence_rules.noise_unknown,
        evidence_rules.no_baseline_yet,
        policy_rules.setting_unused,
    ),
    depends_on=facts.depends_on,
    describe=summary.describe,
    needs=(
        "Needs a loss, a gradient norm, a reward, a bound or a baseline. Metrics are read from the event log,"
        " TensorBoard, W&B, SwanLab, MLflow, a console log, or any JSON or table with a step."
    ),
)
