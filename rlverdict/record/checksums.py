"""Checksums of weights and optimizer state, in the shape of miles' events."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

import torch
import xxhash
from torch import Tensor, nn

from rlverdict.record.tensors import is_sharded, local, memory

Key = TypeVar("Key")
FOLDED = "fold:"
_COLUMNS = 1024
_ODD = 0x1E3779B97F4A7C15


def of_tensors(tensors: Mapping[Key, Tensor], fold: bool = False) -> dict[Key, str]:
    """Of each tensor's local part. An accelerator's tensors are folded where they lie, and only the sums copied."""
    hashes: dict[Key, str] = {}
    sums: dict[torch.device, dict[Key, Tensor]] = {}
    for key, tensor in tensors.items():
        plain = local(tensor).contiguous()
        if plain.is_cpu and not fold:
            hashes[key] = xxhash.xxh3_128_hexdigest(memory(plain))
        else:
            sums.setdefault(plain.device, {})[key] = _folded(plain.detach())
    for of_device in sums.values():
        for key, values in zip(of_device, torch.stack(list(of_device.values())).tolist(), strict=True):
            hashes[key] = FOLDED + xxhash.xxh3_128_hexdigest(repr(values).encode())
    return hashes


def _folded(tensor: Tensor) -> Tensor:
    """The bytes as a table of integers: its row sums and its column sums, each weighted by place. They wrap round."""
    data = tensor.reshape(-1).view(torch.uint8)
    data = data.clone() if data.storage_offset() % 8 else data
    end = len(data) - len(data) % (8 * _COLUMNS)
    table = data[:end].view(torch.int64).view(-1, _COLUMNS)
    parts = (table.sum(0), table.sum(1), data[end:].long())
    return torch.stack(
        [(part * (_ODD * (2 * torch.arange(len(part), device=part.device) + 1))).sum() for part in parts]
    )


class TrainerState:
    """One rank's parameters, buffers and optimizer state."""

    def __init__(self, model: nn.Module, optimizer: torch.optim.Optimizer, buffers: bool) -> None:
        self._optimizer = optimizer
        self._modules = dict(model.named_modules()) if buffers else {}
        self._homes = {
            name: (model.get_submodule(name.rpartition(".")[0]), name.rpartition(".")[2], parameter)
            for name, parameter in model.named_parameters()
        }
        self._names = {id(parameter): name for name, (_, _, parameter) in self._homes.items()}
        self.latest: dict[str, str] = {}  # the parameters' checksums, when they were last taken

    def parameters(self) -> dict[str, Tensor]:
        # FSDP lends its modules whole tensors for a pass, and it is the shards that the optimizer steps.
        return {
            name: first if is_sharded(first) else module._parameters.get(attribute, first)  # type: ignore[misc]
            for name, (module, attribute, first) in self._homes.items()
        }

    def checksums(self) -> dict[str, Any]:
        trained = [parameter for group in self._optimizer.param_groups for parameter in group["params"]]
        states = [self._optimizer.state.get(parameter, {}) for parameter in trained]
        hashes = of_tensors(
            {
                (i, key): value
                for i, state in enumerate(states)
                for key, value in state.items()
                if isinstance(value, Tensor)
            }
        )
        state = {
            i: {key: hashes.get((i, key)) or repr(value) for key, value in each.items()}
            for i, each in enumerate(states)
        }
        buffers = {
            f"{prefix}.{name}".lstrip("."): buffer
            for prefix, module in self._modules.items()
            for name, buffer in module._buffers.items()
            if buffer is not None
        }
        self.latest = of_tensors(self.parameters())
        names = {i: self._names.get(id(parameter), "") for i, parameter in enumerate(trained)}
        return {
            "param_hashes": self.latest,
            "buffer_hashes": of_tensors(buffers),
            "optimizer_hashes": [{"param_names": names, "state_dict": {"state": state}}],
        }
