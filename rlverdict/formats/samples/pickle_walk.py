"""One pass over a pickle's opcodes, which vets it and leaves its bulk in the file.

The unpickler allocates what an opcode declares before it reads on, so five bytes can ask for 64 GB. It also turns
each nine-byte float into an object of 32. So long runs of numbers and long strings are replaced by references.
"""

from __future__ import annotations

import pickle
import re
from typing import IO, Literal, NamedTuple

from rlverdict.model.errors import UnreadableError

# Runs of the opcodes that have a fixed size or end in a newline, and claim no memory; all but MARK.
_HARMLESS = re.compile(
    rb"(?:[Kqh\x80\x82].|[M\x83]..|G.{8}|[Jj\x84].{4}|r..[\x00-\x07]\x00"
    rb"|[012NQRabd}el\]ost)u\x81\x85-\x89\x8f-\x94\x97\x98]|[FILPSVg][^\n]*+\n|[ci][^\n]*+\n[^\n]*+\n)*+",
    re.DOTALL,
)
# A list is pickled in batches of up to 1,000 items.
_BATCH = re.compile(rb"\((?:(?:G.{8}){32,1000}+e|(?:K.|J....|M..|G.{8}|[\x88\x89]){32,1000}+e)", re.DOTALL)
_LENGTH_BYTES = {**dict.fromkeys(b"UC\x8a\x8c", 1), **dict.fromkeys(b"TXB\x8b", 4), **dict.fromkeys(b"\x8d\x8e\x96", 8)}
_BULK: dict[int, Literal["text", "bytes"]] = {**dict.fromkeys(b"X\x8d", "text"), **dict.fromkeys(b"B\x8e\x96", "bytes")}
_MARK, _STOP, _FRAME = b"(.\x95"
_WINDOW, _AHEAD, _LONG = 1 << 20, 1 << 14, 512


class ByteRange(NamedTuple):
    """A part of the file that the pickle refers to by its place in `Walked.spans`."""

    kind: Literal["numbers", "text", "bytes"]
    start: int
    size: int


class Walked(NamedTuple):
    code: bytes  # without frames, whose sizes could make the unpickler read other opcodes than those vetted
    spans: list[ByteRange]
    end: int


def walk(file: IO[bytes], start: int, end: int) -> Walked:
    """The pickle at `start`, which may not go past `end`."""
    code = bytearray()
    spans: list[ByteRange] = []

    def refer(span: ByteRange) -> bytes:
        spans.append(span)
        return pickle.BININT + (len(spans) - 1).to_bytes(4, "little") + pickle.BINPERSID

    window, offset, place = b"", start, 0  # `place` counts from `offset`, where the window starts in the file
    while offset + place < end:
        if len(window) - place < _AHEAD and offset + len(window) < end:
            offset, place = offset + place, 0
            window = read_at(file, offset, min(_WINDOW, end - offset))
        opcode = window[place]
        if opcode == _STOP:
            return Walked(bytes(code + pickle.STOP), spans, offset + place + 1)
        if opcode == _MARK:
            if batch := _BATCH.match(window, place):
                numbers = ByteRange("numbers", offset + place + 1, batch.end() - place - 2)
                code += refer(numbers) + pickle.APPEND
                place = batch.end()
            else:
                code += pickle.MARK
                place += 1
        elif opcode == _FRAME:
            place += 9
        elif width := _LENGTH_BYTES.get(opcode):
            body = place + 1 + width
            size = int.from_bytes(window[place + 1 : body], "little")
            if offset + body + size > end:
                break
            if size > _LONG and opcode in _BULK:
                code += refer(ByteRange(_BULK[opcode], offset + body, size))
            else:
                code += (
                    window[place : body + size] if size <= _LONG else read_at(file, offset + place, 1 + width + size)
                )
            place = body + size
        elif (run := _HARMLESS.match(window, place)) and run.end() > place:
            code += run[0]
            place = run.end()
        else:
            break
    raise UnreadableError("it is not a whole file of torch.save: its pickle is damaged or cut off")


def read_at(file: IO[bytes], start: int, size: int) -> bytes:
    file.seek(start)
    if len(data := file.read(size)) < size:
        raise UnreadableError("it is cut off")
    return data
