"""Which samples of a batch the loss must give a gradient, worked out from the loss's terms alone."""

from __future__ import annotations

from itertools import compress

import torch
from torch import Tensor

_MARGIN = 1e-3  # a ratio this close to a bound may be rounded to either side of it


class Terms:
    """What `Recorder.batch` yields. Each tensor has the shape of the batch's samples, or one more axis for tokens."""

    def __init__(self, ids: Tensor, advantages: Tensor | None) -> None:
        self._ids = ids
        self._advantages = None if advantages is None else self._by_token(advantages, "advantages")
        self._counts = None if self._advantages is None else self._advantages != 0  # which tokens have a gradient

    def mask(self, mask: Tensor) -> None:
        """Tokens where `mask` is 0 are not trained. Pass the mask of generation, not one that a bug could change."""
        self._keep(self._by_token(mask, "mask") != 0)

    def clip(self, ratio: Tensor, low: float, high: float, dual: float | None = None) -> None:
        """PPO's clipping of `ratio` to [low, high], by token or by sequence. `dual` caps it for negative advantages."""
        if self._advantages is None:
            raise ValueError("Clipping depends on the advantages; pass them to batch().")
        margin = max(_MARGIN, 2 * torch.finfo(ratio.dtype).eps)
        ratio = self._by_token(ratio, "ratio")
        cap = torch.where(self._advantages.to(ratio.device) > 0, high, dual or torch.inf)
        floor = torch.where(self._advantages.to(ratio.device) < 0, low, 0.0)
        self._keep(~((ratio >= cap * (1 - margin)) | (ratio <= floor * (1 + margin))))

    def _keep(self, tokens: Tensor) -> None:
        self._counts = tokens if self._counts is None else self._counts.to(tokens.device) & tokens

    def _by_token(self, tensor: Tensor, name: str) -> Tensor:
        if tensor.shape[: self._ids.ndim] != self._ids.shape:
            raise ValueError(
                f"The samples have the shape {list(self._ids.shape)}, but the {name} {list(tensor.shape)}."
            )
        return tensor.detach().reshape(self._ids.numel(), -1 if self._ids.numel() else 0)

    def _owed(self) -> set[int]:
        ids = self._ids.flatten().tolist()
        return set(ids if self._counts is None else compress(ids, self._counts.any(1).tolist())) - {-1}
