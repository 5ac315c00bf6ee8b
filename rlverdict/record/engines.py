"""An engine's weights beside the trainer's. Each rank compares the part that it holds, so nothing is gathered."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
import xxhash
from torch import Tensor

from rlverdict.record.checksums import TrainerState, of_tensors
from rlverdict.record.tensors import is_sharded, local

_UNQUANTISED = (torch.float64, torch.float32, torch.bfloat16, torch.float16)


def compared(engine: Mapping[str, Tensor], hashes: Mapping[str, str], trainer: TrainerState) -> dict[str, Any]:
    """Over the trained tensors that have one name and shape on both sides. `hashes` are the engine's."""
    pairs = {
        name: (engine[name], weight)
        for name, weight in trainer.parameters().items()
        if name in engine and _can_compare(engine[name], weight)
    }
    # Weights that were hashed at the end of the rollout need no second look, unless they differ.
    held = {name: hashes[name] for name in pairs if hashes[name] == trainer.latest.get(name)}
    expected = dict(held)
    parts = {name: _part_of(*pair) for name, pair in pairs.items() if name not in held}
    fold = any(not tensor.is_cpu for name in parts for tensor in pairs[name])
    held |= of_tensors(parts, fold)
    for name, part in parts.items():
        weight = local(pairs[name][1]).detach()
        expected |= of_tensors({name: weight.to(part.dtype)}, fold)
        if expected[name] != held[name] and _came_through_half_precision(part, weight):
            expected[name] = held[name]
    return {
        "tensors": len(pairs),
        "differing": [name for name in pairs if held[name] != expected[name]],
        "engine": xxhash.xxh3_128_hexdigest("".join(map(held.__getitem__, pairs)).encode()),
        "trainer": xxhash.xxh3_128_hexdigest("".join(map(expected.__getitem__, pairs)).encode()),
    }


def _can_compare(held: Tensor, weight: Tensor) -> bool:
    """A frozen weight may have an adapter merged into it on the way."""
    return weight.requires_grad and held.shape == weight.shape and held.dtype in _UNQUANTISED and not is_sharded(held)


def _part_of(held: Tensor, weight: Any) -> Tensor:
    if not is_sharded(weight):
        return held
    from torch.distributed.tensor import distribute_tensor

    return local(distribute_tensor(held.detach(), weight.device_mesh, weight.placements, src_data_rank=None))


def _came_through_half_precision(held: Tensor, weight: Tensor) -> bool:
    return any(torch.equal(held, weight.to(dtype).to(held)) for dtype in (torch.bfloat16, torch.float16))
