"""TensorBoard event files: scalars in protocol buffers, in TFRecord frames. Needs no TensorFlow."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterator

import google_crc32c

from rlverdict.errors import UnreadableError
from rlverdict.evidence import limits
from rlverdict.formats import text
from rlverdict.formats.config import tracked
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
from rlverdict.store import Blob

_FRAME = struct.Struct("<QI")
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
    is_framed = len(head) > _FRAME.size and _masked_crc(head[:8]) == _FRAME.unpack_from(head)[1]
    return is_framed and b"brain.Event" in head[:64]  # a data set may be in TFRecords too


def read(blob: Blob, reading: Reading) -> None:
    rows = reading.state(Rows)
    settings: dict[str, object] = {}
    try:
        for place, record in _records(text.content(blob), blob.before + 1):
            try:
                event = fields_of(record)
                step = signed(integer(event, 2))
                if abs(step) >= 2**62:
                    raise ValueError("step")
                for summary in messages(event, 5):
                    for value in messages(summary, 1):
                        if (number := _scalar(value)) is not None:
                            rows.clock.saw(double(event, 1))
                            rows.add(step, place, (string(value, 1),), array("d", (number,)))
                        elif not step:
                            settings |= tracked.of_summary(value)
            except DAMAGE:
                reading.skip(blob.path, None, UnreadableError(f"record {place} is not a TensorBoard event"))
    finally:
        reading.add_settings(blob.path, "TensorBoard", settings)
        reading.scan.metric_files.append(reading.to_finish(rows).file(blob.path, has_lines=False))


def whole_records(data: bytes, start: int) -> tuple[int, int]:
    """How many bytes and records of `data` are complete."""
    end = count = 0
    while len(data) - end >= _FRAME.size:
        size, checksum = _FRAME.unpack_from(data, end)
        if _masked_crc(data[end : end + 8]) != checksum or size > limits.LINE_BYTES:
            return len(data), count  # waiting will not mend it, and the reader says what is wrong
        if end + _FRAME.size + size + 4 > len(data):
            break
        end, count = end + _FRAME.size + size + 4, count + 1
    return end, count


def _records(chunks: Iterator[bytes], place: int) -> Iterator[tuple[int, bytes]]:
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        start = 0
        while len(buffer) - start >= _FRAME.size:
            size, checksum = _FRAME.unpack_from(buffer, start)
            if _masked_crc(bytes(buffer[start : start + 8])) != checksum:
                raise UnreadableError(f"the length of record {place} fails its checksum")
            if size > limits.LINE_BYTES:
                raise UnreadableError(f"record {place} is over the limit of {limits.LINE_BYTES // limits.MIB} MiB")
            end = start + _FRAME.size + size
            if end + 4 > len(buffer):
                break
            record = bytes(buffer[end - size : end])
            if _masked_crc(record) != int.from_bytes(buffer[end : end + 4], "little"):
                raise UnreadableError(f"record {place} fails its checksum")
            yield place, record
            start, place = end + 4, place + 1
        del buffer[:start]
    if buffer:
        raise UnreadableError(f"record {place} is cut off")


def _masked_crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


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
