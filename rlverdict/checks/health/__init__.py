"""Did the run learn and finish, and did its data and learning rate survive a restart? Needs no baseline."""

from __future__ import annotations

from rlverdict.checks.health import facts, progress_rules, resume_rules, signal_rules
from rlverdict.checks.rule import Check

CHECK = Check(
    name="health",
    reads=("events", "metrics", "config", "rollout_data"),
    reads_of_baselines=lambda policy: (),
    uses={"health": True, "recovery": True},
    prepare=facts.prepare,
    judges=(
        signal_rules.no_signal,
        signal_rules.logprob_gap,
        progress_rules.stopped_early,
        progress_rules.starts_late,
        progress_rules.limit_unused,
        progress_rules.too_few_healings,
        resume_rules.data_replayed,
        resume_rules.data_skipped,
        resume_rules.lr_jump,
    ),
    depends_on=facts.depends_on,
    describe=facts.describe,
    needs=(
        "Needs a gradient norm, a mean reward, a trainer-against-engine gap metric or a planned number of steps."
        " [metrics.rename] can give your own names for these the usual ones."
    ),
)
