"""The terms of TRL's GRPO and RLOO losses: which tokens they train, and whether they train more than advantages."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from rlverdict.record.terms import Terms

_CLIPPING = ("grpo", "bnpo", "dr_grpo", "dapo", "luspo")
_WEIGHTING = ("cispo", "sapo", "vespo")  # they scale a gradient, and cut none off until the scale underflows
_FAR = 1.5  # a log-ratio beyond which such a scale may have


def is_rloo(trainer: Any) -> bool:
    return any(kind.__name__ == "RLOOTrainer" for kind in type(trainer).__mro__)


def is_regularised(trainer: Any) -> bool:
    """RLOO's KL term is in its reward, not in its loss."""
    has_kl = trainer.beta != 0 and not is_rloo(trainer)
    return bool(
        has_kl or getattr(trainer, "_entropy_bonus_enabled", False) or getattr(trainer, "aux_loss_enabled", False)
    )


def advantages_follow_rewards(trainer: Any) -> bool:
    if is_rloo(trainer):
        return trainer.beta == 0 and not getattr(trainer, "reward_clip_range", None)
    return getattr(trainer, "multi_objective_aggregation", None) in (None, "sum_then_normalize")


def apply(terms: Terms, trainer: Any, generated: Mapping[str, Tensor], logprobs: Tensor) -> None:
    """`generated` holds the batch's rows as they were at generation, and `logprobs` is of this forward pass."""
    mask = generated["loss_mask"]
    terms.mask(mask * (logprobs != 0))  # a token that was certain has nothing to gain
    if is_rloo(trainer):
        ratio = ((logprobs * mask).sum(1) - generated["old_logps"]).exp()
        terms.clip(ratio, 1 - trainer.epsilon_low, 1 + trainer.epsilon_high)
        return
    old = generated.get("old_per_token_logps", logprobs)
    _apply_ratio(terms, trainer, logprobs - old, mask)
    sampled = generated.get("sampling_per_token_logps")
    if sampled is not None and trainer.vllm_importance_sampling_correction:
        _apply_correction(terms, trainer, ((old - sampled) * mask).nan_to_num(0.0))
    if (threshold := getattr(trainer, "off_policy_mask_threshold", None)) is not None:
        drift = _mean(((old if sampled is None else sampled) - logprobs).nan_to_num(0.0), mask)
        terms.mask((generated["advantages"].reshape(len(mask), -1) >= 0) | (drift < threshold - 1e-4))


def _apply_ratio(terms: Terms, trainer: Any, log_ratio: Tensor, mask: Tensor) -> None:
    if trainer.loss_type == "vespo":
        log_ratio = (log_ratio * mask).sum(1, keepdim=True)
    elif trainer.importance_sampling_level == "sequence":
        log_ratio = _mean(log_ratio, mask)
    if trainer.loss_type in _CLIPPING:
        cap = trainer.args.delta or torch.inf
        terms.clip(log_ratio.exp(), 1 - trainer.epsilon_low, min(1 + trainer.epsilon_high, cap), dual=cap)
    elif trainer.loss_type in _WEIGHTING:
        terms.mask(log_ratio.abs() < _FAR)
    else:
        raise ValueError(f"the loss type {trainer.loss_type!r} is unknown")


def _apply_correction(terms: Terms, trainer: Any, log_ratio: Tensor) -> None:
    """The weight for the difference between vLLM and the trainer, which can be 0."""
    mode = trainer.vllm_importance_sampling_mode
    ratio = (log_ratio.sum(1, keepdim=True) if mode.startswith("sequence") else log_ratio).exp()
    low, high = trainer.vllm_importance_sampling_clip_min or 0.0, trainer.vllm_importance_sampling_clip_max or torch.inf
    if mode.endswith("mask"):
        terms.mask((ratio > low * 1.001) & (ratio < high * 0.999))
    terms.mask(ratio.clamp(min=low) > 1e-12)


def _mean(values: Tensor, mask: Tensor) -> Tensor:
    return (values * mask).sum(1, keepdim=True) / mask.sum(1, keepdim=True).clamp(min=1)
