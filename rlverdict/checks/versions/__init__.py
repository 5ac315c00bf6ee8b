"""Which weights generated each sample, and were they fresh?"""

from __future__ import annotations

from rlverdict.checks.versions import facts, record_rules, run_rules
from rlverdict.rules.rule import Check

CHECK = Check(
    name="versions",
    asks="Which weights generated each sample, and were they fresh?",
    reads=("trajectories", "rollout", "rollout_data", "events", "metrics", "config"),
    reads_of_baselines=lambda policy: (),
    uses={"versions": {"max_span", "max_staleness", "default_version", "frozen_after"}},
    prepare=facts.prepare,
    judges=(
        record_rules.placeholder,
        record_rules.regressed,
        record_rules.inconsistent,
        record_rules.span_exceeded,
        run_rules.too_stale,
        run_rules.frozen,
        run_rules.reset,
        record_rules.legacy_dump,
        record_rules.missing,
        run_rules.limit_unused,
    ),
    depends_on=facts.depends_on,
    describe=facts.describe,
    needs=(
        "Needs trajectories/, rollout/ (AReaL: rollout.dump_to_file=true) or rollout_data/"
        " (miles and slime: --save-debug-rollout-data)."
    ),
)
