"""A table with one weight an id, which moves only if that sample's gradient reaches the optimizer."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn

# So small that its square vanishes in the gradient norm, yet large enough to survive clipping and Adam.
_MARK = 2.0**-40


class _Probe(torch.autograd.Function):
    """The identity on the hidden state, in both directions."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, table: Tensor, ids: Tensor) -> Tensor:
        ctx.ids, ctx.table = ids, (table.shape, table.dtype)
        return hidden.clone()  # not a view, which later layers could not change in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        ids, (shape, dtype) = ctx.ids, ctx.table
        reached = (torch.linalg.vector_norm(gradient.reshape(ids.numel(), -1), 1, dim=1) != 0) & (ids.reshape(-1) >= 0)
        hits = torch.zeros(shape, device=gradient.device).index_add_(0, ids.reshape(-1).clamp(min=0), reached.float())
        return gradient, ((hits > 0) * _MARK).to(dtype), None


class Witness(nn.Module):
    def __init__(self, size: int, like: Tensor) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.zeros(size, dtype=like.dtype, device=like.device))
        self.ids: Tensor | None = None  # of the rows, or tokens, of the forward pass under way
        self.passes = 0

    def hook(self, module: nn.Module, arguments: Any, output: Any) -> Any:
        hidden = output[0] if isinstance(output, tuple) else output
        if not torch.is_grad_enabled():
            return None
        if not isinstance(hidden, Tensor):
            raise TypeError("The module given as `at` must return hidden states, alone or first in a tuple.")
        # Outside a batch it marks nothing, but stays in the graph: DDP waits for every parameter's gradient.
        ids = torch.tensor([-1]) if self.ids is None else self.ids
        if self.ids is not None and (ids.ndim >= hidden.ndim or hidden.shape[: ids.ndim] != ids.shape):
            raise ValueError(
                f"The batch names samples in the shape {list(ids.shape)},"
                f" but the hidden states have {list(hidden.shape)}."
                " If the watched module does not see the whole batch, name another with `at`."
            )
        self.passes += 1
        probed = _Probe.apply(hidden, self.table, ids.to(hidden.device))  # type: ignore[no-untyped-call]
        return (probed, *output[1:]) if isinstance(output, tuple) else probed

    def nonzero(self) -> list[int]:
        ids: list[int] = self.table.detach().nonzero().flatten().tolist()
        return ids

    @torch.no_grad()
    def clear(self, rows: list[range], optimizer: torch.optim.Optimizer) -> None:
        """Momentum that was left behind would set a row again at the next step."""
        state = [
            v
            for v in optimizer.state.get(self.table, {}).values()
            if torch.is_tensor(v) and v.shape == self.table.shape
        ]
        for tensor in (self.table, *state):
            for stretch in rows:
                tensor[stretch.start : stretch.stop] = 0
