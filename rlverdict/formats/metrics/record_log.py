"""LevelDB's log format, in which W&B and SwanLab frame their records."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from itertools import chain

from rlverdict.formats import text
from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_BLOCK, _HEADER_BYTES = 32768, 7
_FRAGMENT = struct.Struct("<IHB")  # checksum, length, type
_WHOLE, _FIRST, _MIDDLE, _LAST = 1, 2, 3, 4


class CutOffError(UnreadableError):
    """The file ends within a record."""


def whole_records(data: bytes, start: int) -> tuple[int, int]:
    """How many bytes and records of `data`, which is at `start` in its file, are complete."""
    place, end, count = 0 if start else _HEADER_BYTES, 0, 0
    while place + _FRAGMENT.size <= len(data):
        room = _BLOCK - (start + place) % _BLOCK
        _, length, kind = _FRAGMENT.unpack_from(data, place)
        if room < _FRAGMENT.size or not kind:  # the rest of the block is padding
            place += room
        elif (place := place + _FRAGMENT.size + length) <= len(data) and kind not in (_FIRST, _MIDDLE):
            end, count = place, count + 1
    return end, count


def records(blob: Blob, header: bytes) -> Iterator[tuple[int, bytes]]:
    """Each record with its number. `header` is what the file must start with; its last byte is the version."""
    parts: list[bytes] = []
    number, size = blob.before + 1, 0
    for kind, data in _fragments(blob, header):
        if bool(parts) != (kind in (_MIDDLE, _LAST)):
            raise UnreadableError(f"the parts of record {number} are out of order")
        parts.append(data)
        if (size := size + len(data)) > limits.LINE_BYTES:
            raise UnreadableError(f"record {number} is over the limit of {limits.LINE_BYTES // limits.MIB} MiB")
        if kind in (_WHOLE, _LAST):
            yield number, b"".join(parts)
            parts, number, size = [], number + 1, 0
    if parts:
        raise CutOffError(f"record {number} is cut off")


def _fragments(blob: Blob, header: bytes) -> Iterator[tuple[int, bytes]]:
    first, passed = divmod(blob.start, _BLOCK)
    for index, block in enumerate(_blocks(chain([bytes(passed)], text.content(blob))), first):
        if not blob.start and not index and not block.startswith(header):
            same_kind = block.startswith(header[:-1]) and len(block) >= len(header)
            raise UnreadableError(
                f"it is of version {block[len(header) - 1]} of its format" if same_kind else "its header is wrong"
            )
        place = 0 if index > first else passed if blob.start else len(header)
        while block[place : place + _FRAGMENT.size].strip(b"\0") and _BLOCK - place >= _FRAGMENT.size:
            at, start = index * _BLOCK + place, place + _FRAGMENT.size
            checksum, length, kind = _FRAGMENT.unpack(block[place:start].ljust(_FRAGMENT.size, b"\xff"))
            if (place := start + length) > len(block):
                raise (CutOffError if len(block) < _BLOCK else UnreadableError)(f"the record at byte {at:,} is cut off")
            if zlib.crc32(block[start - 1 : place]) != checksum or not _WHOLE <= kind <= _LAST:
                raise UnreadableError(f"the record at byte {at:,} fails its checksum")
            yield kind, block[start:place]
        if block[place:].strip(b"\0"):
            raise UnreadableError(f"the record at byte {index * _BLOCK + place:,} is damaged")


def _blocks(chunks: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        whole = len(data) - len(data) % _BLOCK
        yield from (data[start : start + _BLOCK] for start in range(0, whole, _BLOCK))
        rest = data[whole:]
    if rest:
        yield rest
