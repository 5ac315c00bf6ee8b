"""TFRecord frames: a length, its checksum, the record, and its checksum."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

import google_crc32c

from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError

HEAD, TAIL = 12, 4
_BATCH_BYTES = 4 * limits.MIB


class FrameBatch(NamedTuple):
    """Some whole frames in a row, whose lengths have passed their checksums."""

    data: bytes
    edges: list[int]  # where each starts, and where the last ends
    first: int  # the number of the first

    def record(self, index: int) -> bytes:
        end = self.edges[index + 1] - TAIL
        record = self.data[self.edges[index] + HEAD : end]
        if masked_crc(record) != int.from_bytes(self.data[end : end + TAIL], "little"):
            raise UnreadableError(f"record {self.first + index} fails its checksum")
        return record


def masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def frames(chunks: Iterator[bytes], first: int) -> Iterator[FrameBatch]:
    rest = b""
    for batch in _batches(chunks):
        edges, flaw = _walk(data := rest + batch)
        yield FrameBatch(data, edges, first)
        first, rest = first + len(edges) - 1, data[edges[-1] :]
        if flaw:
            raise UnreadableError(flaw.format(first))
    if rest:
        raise UnreadableError(f"record {first} is cut off")


def whole_records(data: bytes, start: int) -> tuple[int, int]:
    """How many bytes and records of `data` are complete. Waiting mends no flaw, so the reader gets that too."""
    edges, flaw = _walk(data)
    return len(data) if flaw else edges[-1], len(edges) - 1


def _batches(chunks: Iterator[bytes]) -> Iterator[bytes]:
    parts, size = [], 0
    try:
        for chunk in chunks:
            parts.append(chunk)
            if (size := size + len(chunk)) >= _BATCH_BYTES:
                yield b"".join(parts)
                parts, size = [], 0
    except UnreadableError:  # what came before the damage still counts
        yield b"".join(parts)
        raise
    yield b"".join(parts)


def _walk(data: bytes) -> tuple[list[int], str | None]:
    """The edges of the whole frames, and what is wrong with the next one."""
    edges, place, total = [0], 0, len(data)
    sizes: dict[bytes, int] = {}  # by head: a log has few lengths, and each is verified once
    while len(head := data[place : place + HEAD]) == HEAD:
        if (size := sizes.get(head)) is None:
            length, checksum = struct.unpack("<QI", head)
            if masked_crc(head[:8]) != checksum:
                return edges, "the length of record {} fails its checksum"
            if length > limits.LINE_BYTES:
                return edges, f"record {{}} is over the limit of {limits.LINE_BYTES // limits.MIB} MiB"
            size = sizes[head] = HEAD + length + TAIL
        if (place := place + size) > total:
            break
        edges.append(place)
    return edges, None
