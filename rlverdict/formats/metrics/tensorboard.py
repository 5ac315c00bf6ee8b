"""TensorBoard event files: scalars in protocol buffers, in TFRecord frames. Needs no TensorFlow."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterator

import google_crc32c

from rlverdict.errors import UnreadableError
from rlverdict.evidence import limits
from rlverdict.evidence.scan import MetricFile
from rlverdict.formats import text
from rlverdict.formats.metrics.rows import Clock, Rows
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
Fields = dict[int, list[int | bytes]]


def read(blob: Blob, reading: Reading) -> None:
    rows, clock = Rows(), Clock()
    try:
        for place, record in _records(text.content(blob)):
            try:
                event = _fields(record)
                step = _signed(_integer(event, 2))
                if abs(step) >= 2**62:
                    raise ValueError("step")
                for summary in _messages(event, 5):
                    for value in _messages(summary, 1):
                        if (number := _scalar(value)) is not None:
                            clock.saw(struct.unpack("<d", _bytes(event[1][-1]))[0] if 1 in event else None)
                            rows.add(step, place, (_text(value, 1),), array("d", (number,)))
            except (ValueError, IndexError, struct.error):
                reading.skip(blob.path, None, UnreadableError(f"record {place} is not a TensorBoard event"))
    finally:
        reading.scan.metric_files.append(
            MetricFile(blob.path, rows.blocks(), has_lines=False, began=clock.began, ended=clock.ended)
        )


def _records(chunks: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
    buffer, place = bytearray(), 1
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


def _varint(data: bytes, place: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[place]
        value, place = value | (byte & 0x7F) << shift, place + 1
        if byte < 0x80:
            return value & (2**64 - 1), place
    raise ValueError("varint")


def _fields(data: bytes) -> Fields:
    fields: Fields = {}
    place = 0
    while place < len(data):
        tag, place = _varint(data, place)
        wire = tag & 7
        value: int | bytes
        if wire == 0:
            value, place = _varint(data, place)
        elif wire in (1, 2, 5):
            size, place = _varint(data, place) if wire == 2 else (8 if wire == 1 else 4, place)
            value, place = data[place : place + size], place + size
        else:
            raise ValueError("wire type")
        fields.setdefault(tag >> 3, []).append(value)
    if place > len(data):
        raise ValueError("length")
    return fields


def _integer(fields: Fields, number: int) -> int:
    if not isinstance(value := fields.get(number, [0])[-1], int):
        raise ValueError("integer")
    return value


def _bytes(value: int | bytes) -> bytes:
    if not isinstance(value, bytes):
        raise ValueError("bytes")
    return value


def _text(fields: Fields, number: int) -> str:
    return _bytes(fields.get(number, [b""])[-1]).decode(errors="replace")


def _messages(fields: Fields, number: int) -> list[Fields]:
    return [_fields(_bytes(value)) for value in fields.get(number, [])]


def _signed(value: int) -> int:
    return value - 2**64 if value >= 2**63 else value


def _scalar(value: Fields) -> float | None:
    if 2 in value:
        return float(struct.unpack("<f", _bytes(value[2][-1]))[0])
    plugins = [_text(plugin, 1) for metadata in _messages(value, 9) for plugin in _messages(metadata, 1)]
    if plugins not in ([], ["scalars"]):  # only a series' first record names its plugin
        return None
    return next(map(_tensor, _messages(value, 8)), None)


def _tensor(tensor: Fields) -> float | None:
    dtype = _integer(tensor, 1)
    sizes = [_integer(dim, 1) for shape in _messages(tensor, 2) for dim in _messages(shape, 2)]
    if dtype not in _TENSORS or any(size != 1 for size in sizes):
        return None
    field, layout = _TENSORS[dtype]
    if 4 in tensor:
        raw = _bytes(tensor[4][-1])
    elif field not in tensor:
        return 0.0
    elif dtype in (_FLOAT, _DOUBLE):
        raw = _bytes(tensor[field][-1])
    else:
        item = tensor[field][-1]
        bits = item if isinstance(item, int) else _varint(item, 0)[0]
        if dtype in (_INT32, _INT64):
            return float(_signed(bits))
        raw = struct.pack("<H", bits)
    return float(struct.unpack(layout, b"\0\0" + raw if dtype == _BFLOAT16 else raw)[0])
