"""The role of a name that no trainer's file lists, where its words leave little doubt."""

from __future__ import annotations

import re

from rlverdict.model.policy import Role
from rlverdict.trainers.names import is_evaluation

_SCORES = {"acc", "accuracy", "reward", "score", "pass", "correct", "em", "f1", "success"}
# Words that say where a metric belongs, or that it is a mean, and not what it measures.
_FILLER = {
    *("mean", "avg", "average", "total", "overall", "raw", "batch", "episode", "ep", "all", "metrics", "stats"),
    *("train", "training", "rollout", "env", "objective", "actor", "policy", "optim", "ppo", "grpo", "rl", "charts"),
}
# With one of these, a name is a part of a distribution or a setting, and not the quantity itself.
_NOT_A_MEAN = {
    *("std", "var", "min", "max", "median", "best", "worst", "maj", "sum", "count", "num", "dist", "hist", "zero"),
    *("coef", "coeff", "weight", "scale", "len", "length", "chosen", "rejected", "model", "baseline", "ema", "ratio"),
}
_WHOLE_NAMES: dict[Role, str] = {
    "reward": r"rewards?( rewards?)?|scores?|returns?|rew",
    "reward_spread": r"(group )?rewards? std|std rewards?|adv(antages?)? std",
    "reward_max": r"rewards? max|max rewards?",
    "reward_min": r"rewards? min|min rewards?",
    "loss": r"(pg |lm )?loss(es)?( loss)?",
    "grad_norm": r"(grad(ient)? ?|g)norms?",
    "learning_rate": r"lr|learning rate",
    "entropy": r"(token )?entropy( loss)?",
    "kl": r"kl( div(ergence)?| loss| ref)?|ref kl",
    "length": r"(response|completion|output|gen|generation)s? (len|lengths?|tokens)",
    "truncation": r"(is )?truncat(ed|ion)( ratio| rate| frac)?",
    "preference_margin": r"rewards? margins?",
    "clip_fraction": r"(pg )?clip ?frac(tion)?",
    "plan": r"max steps|steps",
}


def obvious_role(flat: str) -> tuple[Role, bool] | None:
    """The role, and whether the name is that quantity itself and not one of its kind, as a critic's loss is."""
    words = flat.split("_")
    if flat.endswith("ppo_kl"):
        return None  # against the policy that generated the batch, and not the reference
    if words[-1] == "loss" and "entropy" not in words and is_evaluation(flat):
        return "other_loss", False
    if is_evaluation(flat):
        is_score = not _SCORES.isdisjoint(words) and _NOT_A_MEAN.isdisjoint(words) and "aux" not in words
        return ("evaluation", "reward" not in words) if is_score else None
    core = " ".join(word for word in words if word not in _FILLER)
    for role, pattern in _WHOLE_NAMES.items():
        if re.fullmatch(pattern, core) and (role != "plan" or flat in ("max_steps", "total_steps")):
            return role, True
    if re.fullmatch(r"acc(uracy|uracies)?|(success|win|pass|solve) rate|correct(ness)?|pass at 1|r", core):
        return "reward", False
    if words[-1] == "loss":
        return "other_loss", False
    if flat.endswith("grad_norm"):
        return "grad_norm", False
    if re.search(r"(_lr|learning_rate|_lr_pg_\d+)$", flat):
        return "learning_rate", False
    if not {"reward", "rewards"}.isdisjoint(words) and _NOT_A_MEAN.isdisjoint(words) and "kl" not in words:
        return "reward_part", False
    return None
