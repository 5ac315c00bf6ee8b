"""What trainers mean by the names of their metrics and files."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

REWARDS = ("rollout/raw_reward", "critic/score/mean", "train/reward", "reward", "reward_avg", "*/task_reward/avg")
GAP_LIMITS = {
    "train/train_rollout_logprob_abs_diff": 0.1,
    "sampling/sampling_logp_difference/mean": 0.1,
    "train/sampling/sampling_logp_difference/mean": 0.1,  # the same, as TRL names it in TensorBoard
    "training/rollout_probs_diff_mean": 0.02,
    "train/token_mult_prob_error": 1.1,
}
STALENESS = ("*/sample_staleness_theta_max", "training/off_policy/trajectory_staleness_worst/max")
GRADIENT_NORMS = ("*grad_norm",)
LOSSES = ("*loss",)
LEARNING_RATES = ("lr", "*/lr", "*/lr-pg_*", "*learning_rate", "*learning-rate")

_SYSTEM = re.compile(
    r"(?<!sen)time|per_sec|/s(ec)?$|throughput|memory|^_|^timing|^mem[-_/]"
    r"|^(perf|performance|ray|system|profiling)[/.]|(^|[/_-])(mfu|t?flops|total_flos|elapsed|duration)($|[/_-])"
)
_COUNTER = re.compile(r"(^|/)(_?step|global_step)$")


@lru_cache(maxsize=1 << 16)
def key(name: str) -> str:
    """Names that differ only in letter case, or in spaces for underscores, are one metric."""
    return "_".join(name.lower().split())


def matches(name: str, globs: Iterable[str]) -> bool:
    name = key(name)
    return any(name == (pattern := key(glob)) or fnmatchcase(name, pattern) for glob in globs)


def is_system(name: str) -> bool:
    """Timing, throughput, memory and the like: no two runs agree on these."""
    return bool(_SYSTEM.search(key(name)))


@lru_cache(maxsize=1 << 16)
def is_step_counter(name: str) -> bool:
    # verl's timing_s/step is a duration.
    return bool(_COUNTER.search(key(name))) and not ("/" in name and is_system(name))


def rollout_file(path: str) -> tuple[int | None, bool]:
    """The rollout that a rollout_data file is named for, and whether it holds an evaluation."""
    name = path.rpartition("/")[2]
    match = re.search(r"([0-9]{1,12})\.", name)
    return int(match[1]) if match else None, "eval_" in name
