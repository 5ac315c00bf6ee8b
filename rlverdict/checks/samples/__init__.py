"""Are the samples themselves sound: their arithmetic, their log-probabilities and their text?"""

from __future__ import annotations

from rlverdict.checks.samples import (
    arithmetic_rules,
    data_rules,
    engine_rules,
    facts,
    reward_rules,
    summary,
    text_rules,
)
from rlverdict.rules.rule import Check
from rlverdict.trial.run import METRIC_KINDS, SAMPLE_KINDS

CHECK = Check(
    name="samples",
    asks="Are the completions sound, and do their rewards, advantages and probabilities add up?",
    reads=(*SAMPLE_KINDS, *METRIC_KINDS),
    reads_of_baselines=lambda policy: (),
    uses={"samples": {"max_gap"}},
    prepare=facts.prepare,
    judges=(
        arithmetic_rules.nonfinite,
        arithmetic_rules.length_mismatch,
        arithmetic_rules.loss_mask,
        arithmetic_rules.advantage_mismatch,
        engine_rules.engine_gap,
        engine_rules.stale_gap,
        engine_rules.gap_outliers,
        text_rules.token_soup,
        text_rules.loops,
        text_rules.empty,
        text_rules.identical,
        reward_rules.bad_answers_win,
        reward_rules.flaky_reward,
        reward_rules.reward_follows_length,
        data_rules.evaluation_leak,
        data_rules.prompts_replayed,
        data_rules.prompts_skipped,
    ),
    depends_on=lambda facts: facts.run.file_holes(*SAMPLE_KINDS),
    describe=summary.describe,
    needs=(
        "Needs a dump of the training samples. TRL: log_completions=True. verl: trainer.rollout_data_dir."
        " miles and slime: --dump-details. AReaL: rollout.dump_to_file=true. SkyRL: trainer.dump_data_batch=true."
    ),
)
