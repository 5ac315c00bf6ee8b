"""TensorBoard event files: scalars in protocol buffers, in TFRecord frames. Needs no TensorFlow."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from rlverdict.formats import text
from rlverdict.formats.config import tracked
from rlverdict.formats.metrics import tfrecord
from rlverdict.formats.metrics.plain_scalars import Scalars, plain_scalars
from rlverdict.formats.metrics.protobuf import (
    DAMAGE,
    Fields,
    as_bytes,
    double,
    fields_of,
    integer,
    messages,
    signed,
    string,
    varint,
)
from rlverdict.formats.metrics.rows import Rows
from rlverdict.formats.reading import Reading
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_Point = tuple[bytes, int, int, float, float]  # a tag, the index of its frame, a step, a time and a value
_FLOAT, _DOUBLE, _INT32, _INT64, _BFLOAT16, _HALF = 1, 2, 3, 9, 14, 19
# A tensor's type: the field of its values, and their layout in `tensor_content`.
_TENSORS = {
    _FLOAT: (5, "<f"),
    _DOUBLE: (6, "<d"),
    _INT32: (7, "<i"),
    _INT64: (10, "<q"),
    _HALF: (13, "<e"),
    _BFLOAT16: (13, "<f"),
}


def recognises(path: str, head: bytes) -> bool:
    is_framed = len(head) > tfrecord.HEAD and tfrecord.masked_crc(head[:8]) == int.from_bytes(head[8:12], "little")
    return is_framed and b"brain.Event" in head[:64]  # a data set may be in TFRecords too


def read(blob: Blob, reading: Reading, shortcuts: bool = True) -> None:
    rows = reading.state(Rows)
    settings: dict[str, object] = {}
    try:
        for frames in tfrecord.frames(text.content(blob), blob.before + 1):
            found = list(plain_scalars(frames)) if shortcuts else []
            is_left = np.ones(len(frames.edges) - 1, bool)
            for scalars in found:
                is_left[scalars.indices] = False
            others: list[_Point] = []
            end = 0
            try:
                for end in np.flatnonzero(is_left).tolist():
                    try:
                        others += _points(frames.record(end), end, settings)
                    except DAMAGE:
                        reading.skip(
                            blob.path, None, UnreadableError(f"record {frames.first + end} is not a TensorBoard event")
                        )
                end = len(is_left)
            finally:
                _add(rows, [*found, *_gathered(others)], frames.first, end)
    finally:
        reading.add_settings(blob.path, "TensorBoard", settings)
        reading.scan.metric_files.append(reading.to_finish(rows).file(blob.path, has_lines=False))


def _points(record: bytes, index: int, settings: dict[str, object]) -> list[_Point]:
    event, found = fields_of(record), []
    if abs(step := signed(integer(event, 2))) >= 2**62:
        raise ValueError("step")
    for value in (value for summary in messages(event, 5) for value in messages(summary, 1)):
        if (number := _scalar(value)) is not None:
            found.append((as_bytes(value.get(1, [b""])[-1]), index, step, double(event, 1) or 0.0, number))
        elif not step:
            settings |= tracked.of_summary(value)
    return found


def _gathered(points: list[_Point]) -> Iterator[Scalars]:
    for tag, own in groupby(sorted(points, key=itemgetter(0)), key=itemgetter(0)):
        _, *columns = zip(*own, strict=True)
        yield Scalars(tag, *map(np.array, columns))


def _add(rows: Rows, found: list[Scalars], first: int, end: int) -> None:
    """Those before the frame `end`, in the order of the file."""
    by_name: dict[str, list[Scalars]] = defaultdict(list)
    for scalars in sorted(found, key=lambda each: (each.indices[0], each.tag)):
        by_name[scalars.tag.decode(errors="replace")].append(scalars)
    for name, parts in by_name.items():
        indices, steps, times, values = (np.concatenate(column) for column in list(zip(*parts, strict=True))[1:])
        if len(kept := np.argsort(indices, kind="stable")[: np.sum(indices < end)]):
            rows.add_column(name, steps[kept].tobytes(), (indices[kept] + first).tobytes(), values[kept].tobytes())
            clocks = times[kept][(times[kept] > 0) & np.isfinite(times[kept])]
            for time in (clocks.min(), clocks.max()) if len(clocks) else ():
                rows.clock.saw(float(time))


def _scalar(value: Fields) -> float | None:
    if 2 in value:
        return float(struct.unpack("<f", as_bytes(value[2][-1]))[0])
    plugins = [string(plugin, 1) for metadata in messages(value, 9) for plugin in messages(metadata, 1)]
    if plugins not in ([], ["scalars"]):  # only a series' first record names its plugin
        return None
    return next(map(_tensor, messages(value, 8)), None)


def _tensor(tensor: Fields) -> float | None:
    dtype = integer(tensor, 1)
    sizes = [integer(dim, 1) for shape in messages(tensor, 2) for dim in messages(shape, 2)]
    if dtype not in _TENSORS or any(size != 1 for size in sizes):
        return None
    field, layout = _TENSORS[dtype]
    if 4 in tensor:
        raw = as_bytes(tensor[4][-1])
    elif field not in tensor:
        return 0.0
    elif dtype in (_FLOAT, _DOUBLE):
        raw = as_bytes(tensor[field][-1])
    else:
        item = tensor[field][-1]
        bits = item if isinstance(item, int) else varint(item, 0)[0]
        if dtype in (_INT32, _INT64):
            return float(signed(bits))
        raw = struct.pack("<H", bits)
    return float(struct.unpack(layout, b"\0\0" + raw if dtype == _BFLOAT16 else raw)[0])
