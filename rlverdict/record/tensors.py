"""A tensor's own part and its bytes, without NumPy, which a training image need not have."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Mapping
from typing import Any

import msgspec
import torch
from torch import Tensor

_PLAIN = (Tensor, torch.nn.Parameter)
_SAFETENSORS_TYPES = {
    torch.float64: "F64",
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int64: "I64",
    torch.int32: "I32",
    torch.int16: "I16",
    torch.int8: "I8",
    torch.uint8: "U8",
    torch.bool: "BOOL",
}


def is_sharded(tensor: Tensor) -> bool:
    if type(tensor) in _PLAIN:
        return False
    module = sys.modules.get("torch.distributed.tensor")  # slow to import, and no DTensor exists before that
    return module is not None and isinstance(tensor, module.DTensor)


def local(tensor: Any) -> Tensor:
    """This rank's part, over the same memory."""
    part: Tensor = tensor.detach().to_local() if is_sharded(tensor) else tensor
    return part


def memory(tensor: Tensor) -> Any:
    """The bytes of a contiguous tensor on the CPU, for as long as the tensor lives."""
    size = tensor.nbytes
    if size and (not tensor.data_ptr() or tensor.untyped_storage().nbytes() < size):
        raise TypeError(f"a {type(tensor).__name__} has no memory of its own")
    return (ctypes.c_char * size).from_address(tensor.data_ptr()) if size else b""


def as_safetensors(tensors: Mapping[str, Tensor]) -> bytes:
    # The widest type goes first, so that every tensor is aligned.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)
    plain = {name: tensor.cpu().contiguous() for name, tensor in ordered}
    header, start = {}, 0
    for name, tensor in plain.items():
        place = [start, start := start + tensor.nbytes]
        header[name] = {"dtype": _SAFETENSORS_TYPES[tensor.dtype], "shape": list(tensor.shape), "data_offsets": place}
    text = msgspec.json.encode(header)
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(8, "little"), text, *map(memory, plain.values())])
