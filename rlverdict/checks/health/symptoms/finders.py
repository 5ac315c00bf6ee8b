"""Everything that looks for a sign."""

from rlverdict.checks.health.symptoms import completions, divergence, falls, silence

FINDERS = (
    silence.stuck_reward,
    silence.dead_gradient,
    silence.flat_groups,
    silence.dead_reward_parts,
    falls.reward_falls,
    falls.evaluation_falls,
    divergence.entropy_explodes,
    divergence.kl_explodes,
    divergence.gradient_explodes,
    divergence.loss_diverges,
    divergence.spikes,
    completions.truncated,
    completions.mode_collapse,
)
