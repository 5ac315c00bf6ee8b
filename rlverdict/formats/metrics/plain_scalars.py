"""The fast path over TensorBoard's usual record: a time, a step, and one tag with a float.

Records of one length are the rows of a table of bytes. Every byte is compared with that layout, and every checksum is
computed. A record that does not fit is left to the general reader, so the result is the same either way.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rlverdict.formats.metrics.tfrecord import HEAD, TAIL, FrameBatch

Array = NDArray[Any]
_SHORTEST, _LONGEST = 21, 127  # so that each length inside is one byte
_STEP_BYTES = 5


class Scalars(NamedTuple):
    """Of one tag."""

    tag: bytes
    indices: Array  # of their frames
    steps: Array
    times: Array
    values: Array


def plain_scalars(frames: FrameBatch) -> Iterator[Scalars]:
    edges, data = np.array(frames.edges), np.frombuffer(frames.data, np.uint8)
    lengths = np.diff(edges) - HEAD - TAIL
    for length in np.flatnonzero(np.bincount(lengths[(lengths >= _SHORTEST) & (lengths <= _LONGEST)])).tolist():
        indices = np.flatnonzero(lengths == length)
        rows = sliding_window_view(data, length + TAIL)[edges[indices] + HEAD]
        is_sound = (_checksums(rows[:, :length]) == _read(rows, length, "<u4")) & (rows[:, 0] == 0x09)
        for step_bytes in range(_STEP_BYTES + 1):
            if (fits := is_sound & _has_layout(rows[:, :length], step_bytes)).any():
                yield from _by_tag(rows[fits, :length], indices[fits], step_bytes)


def _summary_at(step_bytes: int) -> int:
    """A protocol buffer leaves out a step of 0."""
    return 10 + step_bytes if step_bytes else 9


def _has_layout(rows: Array, step_bytes: int) -> Array:
    at, length = _summary_at(step_bytes), rows.shape[1]
    if length - at < 12:
        return np.zeros(len(rows), bool)
    fixed = [
        0x2A,
        length - at - 2,
        0x0A,
        length - at - 4,
        0x0A,
        length - at - 11,
    ]  # summary, value and tag, with lengths
    fits: Array = rows[:, -5] == 0x15
    for column, byte in enumerate(fixed, at):
        fits &= rows[:, column] == byte
    if step_bytes and fits.any():
        fits &= (rows[:, 9] == 0x10) & (rows[:, 10 : at - 1] >= 0x80).all(axis=1) & (rows[:, at - 1] < 0x80)
    return fits


def _by_tag(rows: Array, indices: Array, step_bytes: int) -> Iterator[Scalars]:
    steps = np.zeros(len(rows), np.int64)
    for place in range(step_bytes):
        steps |= (rows[:, 10 + place] & 0x7F).astype(np.int64) << 7 * place
    with np.errstate(invalid="ignore"):
        times, values = _read(rows, 1, "<f8"), _read(rows, rows.shape[1] - 4, "<f4").astype(float)
    tags = rows[:, _summary_at(step_bytes) + 6 : -5]
    # A stable sort brings each tag's rows together. Two tags with one checksum only make more groups.
    order = np.argsort(_checksums(tags), kind="stable")
    tags = tags[order]
    for group in np.split(np.arange(len(order)), np.flatnonzero((tags[1:] != tags[:-1]).any(axis=1)) + 1):
        own = order[group]
        yield Scalars(tags[group[0]].tobytes(), indices[own], steps[own], times[own], values[own])


def _read(rows: Array, column: int, kind: str) -> Array:
    return np.ascontiguousarray(rows[:, column : column + np.dtype(kind).itemsize]).view(kind)[:, 0]


def _checksums(rows: Array) -> Array:
    """The masked CRC-32C of each row."""
    crc, table = np.full(len(rows), 0xFFFFFFFF, np.uint32), _crc_table()
    for column in np.ascontiguousarray(rows.T):
        crc = table.take(crc.astype(np.uint8) ^ column) ^ (crc >> 8)
    crc = ~crc
    masked: Array = (crc >> 15 | crc << 17) + np.uint32(0xA282EAD8)
    return masked


@cache
def _crc_table() -> Array:
    table: Array = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = (table >> 1) ^ (table & 1) * np.uint32(0x82F63B78)
    return table
