"""Checksums of weights and optimizer state, in the shape of miles' events."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
import xxhash
from torch import Tensor, nn


def of_tensor(tensor: Tensor) -> str:
    plain = tensor.detach().cpu().contiguous()
    data = plain.view(torch.int16) if plain.dtype == torch.bfloat16 else plain
    return xxhash.xxh3_128_hexdigest(data.numpy().data if data.numel() else b"")


def of_tensors(named: Iterable[tuple[str, Tensor]]) -> dict[str, str]:
    return {name: of_tensor(tensor) for name, tensor in named}


def of_trainer(model: nn.Module, optimizer: torch.optim.Optimizer, buffers: bool) -> dict[str, Any]:
    parameters = dict(model.named_parameters())
    names = {id(parameter): name for name, parameter in parameters.items()}
    trained = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    state = {
        place: {
            key: of_tensor(v) if torch.is_tensor(v) else repr(v)
            for key, v in optimizer.state.get(parameter, {}).items()
        }
        for place, parameter in enumerate(trained)
    }
    return {
        "param_hashes": of_tensors(parameters.items()),
        "buffer_hashes": of_tensors(model.named_buffers()) if buffers else {},
        "optimizer_hashes": [
            {"param_names": {i: names.get(id(p), "") for i, p in enumerate(trained)}, "state_dict": {"state": state}}
        ],
    }
