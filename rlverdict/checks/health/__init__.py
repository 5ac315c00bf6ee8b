"""Did the run learn and finish, and did its data and learning rate survive a restart? Needs no baseline."""

from __future__ import annotations

from rlverdict.checks.health import collapse_rules, facts, progress_rules, recovery_rules, resume_rules, setup_rules
from rlverdict.rules.rule import Check

CHECK = Check(
    name="health",
    asks="Did the run learn and finish, and did its data and learning rate survive a restart?",
    reads=("events", "metrics", "config", "rollout_data"),
    reads_of_baselines=lambda policy: (),
    uses={"health": True, "recovery": True},
    prepare=facts.prepare,
    judges=(
        collapse_rules.no_signal,
        collapse_rules.reward_collapse,
        collapse_rules.divergence,
        collapse_rules.truncated,
        collapse_rules.reward_part_dead,
        collapse_rules.evaluation_falls,
        collapse_rules.mode_collapse,
        setup_rules.logprob_gap,
        setup_rules.groups_of_one,
        setup_rules.no_preference,
        setup_rules.lr_zero,
        progress_rules.metric_stopped,
        progress_rules.stopped_early,
        progress_rules.job_unfinished,
        progress_rules.starts_late,
        progress_rules.limit_unused,
        recovery_rules.too_few_healings,
        recovery_rules.recovery_differs,
        resume_rules.data_replayed,
        resume_rules.data_skipped,
        resume_rules.lr_jump,
    ),
    depends_on=facts.depends_on,
    describe=facts.describe,
    needs=(
        "Needs a reward, a gradient norm, a trainer-against-engine gap or a planned number of steps."
        " [metrics.roles] can say which of your metrics those are."
    ),
)
