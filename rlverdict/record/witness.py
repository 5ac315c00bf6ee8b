"""A table with one weight an id, whose gradient is set only by that sample's backward pass."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable
from itertools import compress
from traceback import walk_stack
from typing import Any

import torch
from torch import Tensor, nn

from rlverdict.record.tensors import is_sharded, local

NAME = "rlverdict_witness"
# So small that its square vanishes in the gradient norm, yet large enough to survive clipping and Adam.
_FAINT = 2.0**-40


class _Probe(torch.autograd.Function):
    """The identity on the hidden state, in both directions."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, table: Tensor, ids: Tensor, witness: Witness) -> Tensor:
        ctx.ids, ctx.witness, ctx.dtype = ids, witness, table.dtype
        return hidden.clone()  # not a view, which later layers could not change in place

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        return gradient, ctx.witness.marks(ctx.ids, local(gradient), ctx.dtype), None, None


class Witness:
    """The table holds the whole ring once for each shard, so that every rank reads all marks from its own part."""

    def __init__(self, owner: nn.Module, size: int, shards: int, like: Tensor, mark: float = _FAINT) -> None:
        self.size, self._owner, self._shards, self._mark = size, owner, shards, mark
        self.table = nn.Parameter(torch.zeros(size * shards, dtype=like.dtype, device=like.device))
        # A parameter and not a submodule, which nn.Sequential would call.
        owner.register_parameter(NAME, self.table)
        self.ids: Tensor | None = None  # of the rows, or tokens, of the batch under way
        self.rows_seen = 0  # of that batch
        self.in_parts = False  # a pipeline cuts the batch up, and sends the parts through in order
        self.is_strict = True  # hidden states of another shape are an error
        self._sent: list[tuple[Tensor, Tensor]] = []  # by backward pass: the ids, and their gradients' sizes
        self._stepped: list[Tensor] = []  # the other parameters, from a step until the next backward pass
        self._first_gradient: Callable[[], Tensor | None] = lambda: None  # the first one's at that step, weakly

    def settle(self) -> None:
        """After sharding, which replaces the parameter, and may leave its memory unset."""
        self.table = getattr(self._owner, NAME)
        if local(self.table).numel() % self.size:
            raise ValueError("The model is sharded otherwise than the recorder's mesh says. Pass that mesh as `mesh`.")
        local(self.table).detach().zero_()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def hook(self, module: nn.Module, arguments: Any, output: Any) -> Any:
        hidden = output[0] if isinstance(output, tuple) else output
        if not torch.is_grad_enabled():
            return None
        if not isinstance(hidden, Tensor):
            raise TypeError("The module given as `at` must return hidden states, alone or first in a tuple.")
        table = getattr(self._owner, NAME)  # under FSDP, the whole one that is lent for this pass
        if is_sharded(table):
            raise ValueError("Under FSDP, call the whole model, and not its parts: only that gathers the witness.")
        if self._mark == _FAINT and table.dtype == torch.float16:
            raise ValueError("float16 parameters are not supported: the witness's marks would round to zero.")
        ids = self._ids_of(hidden).to(hidden.device)
        probed = _Probe.apply(hidden, table, ids, self)  # type: ignore[no-untyped-call]
        return (probed, *output[1:]) if isinstance(output, tuple) else probed

    def _ids_of(self, hidden: Tensor) -> Tensor:
        """Outside a batch it marks nothing, but stays in the graph: DDP waits for every parameter's gradient."""
        ids = self.ids
        if ids is not None and self.in_parts:
            ids = None if _is_rehearsal() else ids[self.rows_seen % len(ids) :][: len(hidden)]
        if ids is not None and ids.ndim < hidden.ndim and hidden.shape[: ids.ndim] == ids.shape:
            self.rows_seen += len(ids)
            return ids
        if ids is not None and self.is_strict:
            raise ValueError(
                f"The batch names samples in the shape {list(ids.shape)},"
                f" but the hidden states have {list(hidden.shape)}."
                " If the watched module does not see the whole batch, name another with `at`."
            )
        return torch.tensor([-1])

    def marks(self, ids: Tensor, gradient: Tensor, dtype: torch.dtype) -> Tensor:
        """The table's gradient for one backward pass."""
        self.follow_clearing()
        self._stepped = []
        sizes = gradient.reshape(ids.numel(), -1).abs().amax(1)
        self._sent.append((ids, sizes))
        # Padding, at -1, and the rows without a gradient mark a spare place after the last.
        marks = sizes.new_zeros(self.size + 1, dtype=dtype).index_fill_(
            0, ids.reshape(-1).where(sizes != 0, -1), self._mark
        )[:-1]
        return marks.repeat(self._shards) if self._shards > 1 else marks

    def note_gradients(self, optimizer: torch.optim.Optimizer) -> None:
        parameters = (each for group in optimizer.param_groups for each in group["params"])
        self._stepped = [each for each in parameters if each is not self.table and each.grad is not None]
        if self._stepped:
            self._first_gradient = weakref.ref(self._stepped[0].grad)

    def follow_clearing(self) -> None:
        """A loop that clears its own list of weights does not know of the table, whose marks must go with them."""
        if not self._stepped or self.table.grad is None:
            return
        first = self._stepped[0].grad
        was_dropped = first is None or first is not self._first_gradient()
        if was_dropped or not any(each.grad is not None and local(each.grad).any() for each in self._stepped):
            local(self.table.grad).zero_()
            self._stepped = []

    def take_sent(self) -> tuple[list[int], bool]:
        """The ids marked since the last call, once for each pass; and whether all those gradients were finite."""
        passes, self._sent = self._sent, []
        sent: list[int] = []
        is_finite = True
        for ids, sizes in passes:
            values = sizes.tolist()
            sent += set(compress(ids.reshape(-1).tolist(), values)) - {-1}
            is_finite &= math.isfinite(sum(values))
        return sent, is_finite

    def arrived(self) -> Tensor:
        """The marks in this rank's gradient, on the CPU."""
        gradient = self.table.grad
        return torch.zeros(self.size) if gradient is None else local(gradient)[: self.size].to("cpu", torch.float32)

    def set_rows(self, ids: Tensor) -> None:
        """An optimizer whose learning rate is 0 takes a gradient, and moves nothing."""
        self._rings(self.table).index_fill_(1, ids.to(self.table.device), 1)

    def nonzero(self) -> list[int]:
        ids: list[int] = self._rings(self.table)[0].nonzero().flatten().tolist()
        return ids

    def clear(self, rows: list[range], optimizer: torch.optim.Optimizer) -> None:
        """Momentum that was left behind would set a row again at the next step."""
        state = optimizer.state.get(self.table, {}).values()
        for tensor in (self.table, *(v for v in state if isinstance(v, Tensor) and v.shape == self.table.shape)):
            rings = self._rings(tensor)
            for stretch in rows:
                rings.narrow(1, stretch.start, len(stretch)).zero_()

    def _rings(self, tensor: Tensor) -> Tensor:
        return local(tensor).detach().view(-1, self.size)


def _is_rehearsal() -> bool:
    """Before its first step, torch's pipeline sends one part through to learn the shapes."""
    return any(
        frame.f_code.co_name.endswith(("metadata_inference", "shape_inference")) for frame, _ in walk_stack(None)
    )
