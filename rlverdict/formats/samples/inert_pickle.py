"""Reads a torch.save file without running anything in it.

Every class and function that the pickle names becomes an `Inert`, which only remembers what it was
given. Nothing is imported. Arrays and tensors are rebuilt from those remains when they are asked for.
"""

from __future__ import annotations

import io
import math
import pickle
import re
from functools import lru_cache
from typing import IO, Any

import numpy as np

from rlverdict.formats.samples import torch_archive
from rlverdict.formats.samples.pickle_walk import ByteRange, Walked, read_at, walk
from rlverdict.formats.samples.sample import Array
from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError

_STORAGES = {
    "Bool": "?",
    "Byte": "u1",
    "Char": "i1",
    "Short": "<i2",
    "Int": "<i4",
    "Long": "<i8",
    "Half": "<f2",
    "BFloat16": "<u2",
    "Float": "<f4",
    "Double": "<f8",
}
_PLAIN = {int, float, bool}
_OF_ONE_WIDTH = ((pickle.BINFLOAT, np.dtype(">f8")), (pickle.BININT1, np.dtype("u1")))
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


class Inert:
    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __new__(cls, *arguments: Any, **_: Any) -> Inert:
        instance = super().__new__(cls)
        instance.arguments = arguments
        instance.__dict__.update(items={}, elements=[])
        return instance

    items: dict[Any, Any]
    elements: list[Any]

    def __call__(self, *arguments: Any) -> Inert:
        return Inert(*arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.items[key] = value

    def append(self, value: Any) -> None:
        self.elements.append(value)

    add = append


class _Unpickler(pickle.Unpickler):
    def __init__(self, walked: Walked) -> None:
        super().__init__(io.BytesIO(walked.code))
        self._spans = walked.spans

    def find_class(self, module: str, name: str) -> type:
        return _inert_class(name)

    def persistent_load(self, identity: Any) -> Any:
        return self._spans[identity] if isinstance(identity, int) else identity


@lru_cache(maxsize=256)
def _inert_class(name: str) -> type:
    return type("Inert", (Inert,), {"name": name})


class Document:
    """It reads from `file` on demand, so that must stay open."""

    def __init__(self, file: IO[bytes], largest: int = limits.TENSOR_BYTES) -> None:
        self.is_legacy = False
        self.archive = torch_archive.Archive(file, largest) if torch_archive.is_archive(file) else None
        self._storage: tuple[object, bytes] = (None, b"")
        if self.archive:
            self._file, walked = self.archive.pickled()
            self.root = _Unpickler(walked).load()
            return
        self._file, place, size = file, 0, file.seek(0, io.SEEK_END)
        for part in range(4):  # torch's old format has three pickles before the object's
            walked = walk(file, place, size)
            self.root, place = _Unpickler(walked).load(), walked.end
            if not part and self.root != _LEGACY_MAGIC:
                return
        self.is_legacy = True

    def fields(self, value: Any) -> dict[Any, Any] | None:
        """A dict, an OrderedDict or an object's attributes."""
        if isinstance(value, Inert):
            value = value.items or value.state
        return value if isinstance(value, dict) else None

    def plain(self, value: Any) -> Any:
        """Python's own numbers, text, bytes or list, where it is one of those or a NumPy or torch value."""
        if isinstance(value, list) and ByteRange in map(type, value):
            return [item for each in value for item in self._items(each)]
        value = self._rebuilt(value)
        if isinstance(value, np.ndarray):
            return value.ravel().tolist() if value.shape else value.item()
        return value

    def numbers(self, value: Any, name: str) -> Array | None:
        """A list, array or tensor of numbers, or None if `value` is."""
        if value is None:
            return None
        value = self._rebuilt(value)
        if (
            isinstance(value, list)
            and value
            and all(type(each) is ByteRange and each.kind == "numbers" for each in value)
        ):
            return np.concatenate([_batch(read_at(self._file, *span[1:])) for span in value])
        if isinstance(value, list | tuple):
            items = self.plain(list(value))
            value = np.array(items if _PLAIN.issuperset(map(type, items)) else list(map(self.plain, items)))
        if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf" or not value.shape:
            raise UnreadableError(f"a sample's {name} is not a list of numbers")
        return value

    def _items(self, item: Any) -> list[Any]:
        if type(item) is ByteRange and item.kind == "numbers":
            return list(_batch(read_at(self._file, item.start, item.size)).tolist())
        return [item]

    def _rebuilt(self, value: Any) -> Any:
        if type(value) is ByteRange:
            data = read_at(self._file, value.start, value.size)
            return data.decode(errors="replace") if value.kind == "text" else data
        if not isinstance(value, Inert):
            return value
        match value.name, value.arguments, value.state:
            case "encode", (str() | ByteRange() as latin, _), _:  # protocol 2 spells bytes as a call on Latin-1 text
                return self._rebuilt(latin).encode("latin-1")
            case "bytes", (), _:
                return b""
            case "scalar", (dtype, data), _:
                return self._from_buffer(data, dtype)[0].item()
            case "_reconstruct", _, (_, shape, dtype, _, list() as objects):
                return objects if shape else objects[0]
            case "_reconstruct", _, (_, shape, dtype, is_fortran, data):
                return self._from_buffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")
            case "_frombuffer", (data, dtype, shape, *_), _:
                return self._from_buffer(data, dtype).reshape(shape)
            case "_rebuild_tensor_v2", ((_, storage, key, *_), offset, shape, strides, *_), _:
                return self._tensor(storage.name.removesuffix("Storage"), key, offset, shape, strides)
        return value

    def _tensor(self, kind: str, key: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
        if self.archive is None:
            raise UnreadableError("it holds a tensor in torch's format from before 1.6")
        if self._storage[0] != key:
            self._storage = (key, self.archive.storage(key))
        dtype, data = np.dtype(_STORAGES[kind]), self._storage[1]
        if math.prod(max(length, 1) for length in shape) > max(len(data), 1 << 24):
            raise UnreadableError("a tensor is larger than its storage")
        steps = [stride * dtype.itemsize for stride in strides]
        array: Array = np.ndarray(shape, dtype, data, offset * dtype.itemsize, steps)
        return (array.astype(np.uint32) << 16).view(np.float32) if kind == "BFloat16" else array

    def _from_buffer(self, data: Any, dtype: Inert) -> Array:
        code, order = dtype.arguments[0], dtype.state[1]
        if not re.fullmatch(r"[biufU][0-9]{1,6}", code):
            raise UnreadableError(f"it holds an array of the type {code!r:.20} where numbers belong")
        return np.frombuffer(self._rebuilt(data), (">" if order == ">" else "<") + code)


def _batch(opcodes: bytes) -> Array:
    """A run of opcodes that each push one number, as the walk has verified."""
    for opcode, dtype in _OF_ONE_WIDTH:
        width = 1 + dtype.itemsize
        if not len(opcodes) % width and not opcodes[::width].strip(opcode):
            return np.ndarray(len(opcodes) // width, dtype, opcodes, 1, (width,))
    return np.array(pickle.loads(pickle.MARK + opcodes + pickle.LIST + pickle.STOP))
