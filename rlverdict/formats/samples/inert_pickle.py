"""Reads a torch.save file without running anything in it.

Every class and function that the pickle names becomes an `Inert`, which only remembers what it was
given. Nothing is imported. Arrays and tensors are rebuilt from those remains when they are asked for.
"""

from __future__ import annotations

import io
import math
import pickle
import re
import zipfile
from typing import IO, Any

import numpy as np

from rlverdict.errors import UnreadableError
from rlverdict.formats.samples import torch_archive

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
    def find_class(self, module: str, name: str) -> type:
        return type("Inert", (Inert,), {"name": name})

    def persistent_load(self, identity: Any) -> Any:
        return identity


def _load(vetted: bytes) -> Any:
    # In one outer frame, so that a wrong frame size inside cannot make the unpickler skip bytes and
    # read other opcodes than those that were vetted.
    return _Unpickler(io.BytesIO(pickle.FRAME + len(vetted).to_bytes(8, "little") + vetted)).load()


class Document:
    def __init__(self, file: IO[bytes]) -> None:
        self._archive: zipfile.ZipFile | None = None
        self._storage: tuple[object, bytes] = (None, b"")
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        if is_zip:
            self._archive, self._folder, data = torch_archive.pickled(file)
            self.root = _load(data)
            return
        data, place = file.read(), 0
        for part in range(4):  # torch's old format has three pickles before the object's
            end = torch_archive.vet(data, place)
            self.root, place = _load(data[place:end]), end
            if not part and self.root != _LEGACY_MAGIC:
                return

    def fields(self, value: Any) -> dict[Any, Any] | None:
        """A dict, an OrderedDict or an object's attributes."""
        if isinstance(value, Inert):
            value = value.items or value.state
        return value if isinstance(value, dict) else None

    def plain(self, value: Any) -> Any:
        """A NumPy or torch value as Python numbers or text. Anything else is returned as it is."""
        if not isinstance(value, Inert):
            return value
        match value.name, value.arguments, value.state:
            case "scalar", (dtype, data), _:
                return _from_buffer(data, dtype)[0]
            case "_reconstruct", _, (_, shape, dtype, _, data):
                items = data if isinstance(data, list) else _from_buffer(data, dtype)
                return items if shape else items[0]
            case "_frombuffer", (data, dtype, *_), _:
                return _from_buffer(data, dtype)
            case "_rebuild_tensor_v2", ((_, storage, key, *_), offset, shape, strides, *_), _:
                return self._tensor(storage.name.removesuffix("Storage"), key, offset, shape, strides)
        return value

    def _tensor(self, kind: str, key: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        if self._archive is None:
            raise UnreadableError("it holds a tensor in torch's format from before 1.6")
        if self._storage[0] != key:
            self._storage = (key, self._archive.read(f"{self._folder}data/{key}"))
        dtype, data = np.dtype(_STORAGES[kind]), self._storage[1]
        if math.prod(shape) > max(len(data), 1 << 24):
            raise UnreadableError("a tensor is larger than its storage")
        steps = [stride * dtype.itemsize for stride in strides]
        array: Any = np.ndarray(shape, dtype, data, offset * dtype.itemsize, steps)
        if kind == "BFloat16":
            array = (array.astype(np.uint32) << 16).view(np.float32)
        return array.ravel().tolist() if shape else array.item()


def _from_buffer(data: Any, dtype: Inert) -> list[Any]:
    if isinstance(data, Inert):  # protocol 2 spells bytes as a call on Latin-1 text
        data = data.arguments[0].encode("latin-1") if data.arguments else b""
    code, order = dtype.arguments[0], dtype.state[1]
    if not re.fullmatch(r"[biufU][0-9]{1,6}", code):
        raise UnreadableError(f"it holds an array of the type {code!r:.20} where numbers belong")
    items: list[Any] = np.frombuffer(data, (">" if order == ">" else "<") + code).tolist()
    return items
