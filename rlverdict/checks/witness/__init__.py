"""Did each sample's gradient reach every replica, and no other sample's?"""

from __future__ import annotations

from rlverdict.checks.witness import advantage_rules, count_rule, evidence_rules, facts, sample_rules
from rlverdict.rules.rule import Check

CHECK = Check(
    name="witness",
    asks="Did each sample's gradient reach every replica, as often as planned, and no other sample's?",
    reads=("events", "rollout_data"),
    reads_of_baselines=lambda policy: (),
    uses={"witness": True},
    prepare=facts.prepare,
    judges=(
        count_rule.sample_miscounted,
        sample_rules.sample_lost,
        sample_rules.unexpected_sample,
        evidence_rules.snapshot_missing,
        advantage_rules.malformed_advantages,
        advantage_rules.nonfinite_advantage,
        evidence_rules.evidence_incomplete,
        evidence_rules.recorder_failed,
        sample_rules.sample_repeated,
    ),
    depends_on=facts.depends_on,
    describe=facts.describe,
    needs=(
        "Needs witness events in events/. In miles: MILES_EXPERIMENTAL_FT_TRAINER=1, --enable-witness and"
        " --save-debug-event-data. In TRL: rlverdict.record.attach(trainer). In your own loop:"
        " rlverdict.record.Recorder."
    ),
)
