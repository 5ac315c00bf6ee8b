"""Bytes as lines or documents, whatever the compression, encoding and line ends, within the limits."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import stringzilla

from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zX": lzma.open, b"BZh9": bz2.open}

# Once it has freed a large block, glibc keeps that much for reuse. Otherwise it hands each 7 MB line
# back to the kernel and faults the next one in, which makes reading lines three times as slow.
bytes(30 * limits.MIB)


def content(blob: Blob) -> Iterator[bytes]:
    """The file's bytes, decompressed if need be."""
    head, chunks = peek(blob.chunks)
    unpack = next((unpack for magic, unpack in _UNPACKERS.items() if head.startswith(magic)), None)
    return _unpacked(unpack, _Stream(chunks)) if unpack and not blob.start else chunks


def is_plain(head: bytes) -> bool:
    """Whether a later part of such a file can be read without what comes before."""
    return not head.startswith(tuple(_UNPACKERS)) and _encoding(head) != "utf-16"


def utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Logs are too large to decode, so they stay bytes unless a byte-order mark says that they are not UTF-8."""
    head, chunks = peek(chunks)
    if _encoding(head) == "utf-16":
        return (part.encode() for part in codecs.iterdecode(chunks, "utf-16", errors="replace"))
    return chain([next(chunks).removeprefix(codecs.BOM_UTF8)], chunks)


def _encoding(head: bytes) -> str:
    return json.detect_encoding(head[:3])  # of three bytes it reads the byte-order mark, and guesses nothing


def decoded(data: bytes) -> str:
    """Text that a person may have saved from a Windows editor or a spreadsheet."""
    from bs4.dammit import UnicodeDammit  # slow to import, and a log does not need it

    return UnicodeDammit(data, user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def whole_lines(data: bytes, start: int) -> tuple[int, int]:
    """How many bytes and lines of `data` are complete."""
    return data.rfind(b"\n") + 1, stringzilla.count(data, b"\n")


def whole_terminal_lines(data: bytes, start: int) -> tuple[int, int]:
    """A carriage return completes what was shown too, though it starts no new line."""
    end, count = whole_lines(data, start)
    return max(end, data.rfind(b"\r", end) + 1), count


def too_large(limit: int) -> UnreadableError:
    return UnreadableError(f"it is over the limit of {limit // limits.MIB:,} MiB for such a file")


def whole(blob: Blob, limit: int, text: bool = True) -> bytes:
    if blob.size > limit:
        raise too_large(limit)
    parts, size = [], 0
    for chunk in utf8(content(blob)) if text else blob.chunks:
        parts.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise too_large(limit)
    return b"".join(parts)


def lines(blob: Blob) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number. A carriage return at its end is left to the parser."""
    number, size = blob.before + 1, 0
    parts: list[bytes | memoryview] = []
    for chunk in utf8(content(blob)):
        if not parts and chunk.isspace():
            number += chunk.count(b"\n")
            continue
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            if parts:
                _admit(size + end, number)
                line, parts, size = b"".join([*parts, memoryview(chunk)[:end]]), [], 0
            else:
                line = chunk[start:end]
            if line and not line.isspace():
                yield number, line
            number, start = number + 1, end + 1
        if start < len(chunk):
            parts.append(memoryview(chunk)[start:])
            _admit(size := size + len(chunk) - start, number)
    if (line := b"".join(parts)) and not line.isspace():
        yield number, line


def blocks_of_lines(blob: Blob) -> Iterator[bytes]:
    """Each but the last ends with a line."""
    parts: list[bytes] = []
    size = 0
    for chunk in utf8(content(blob)):
        if end := chunk.rfind(b"\n") + 1:
            yield b"".join([*parts, memoryview(chunk)[:end]])
            parts, size = [], 0
        parts.append(chunk[end:])
        _admit(size := size + len(chunk) - end, None)
    yield b"".join(parts)


def _admit(size: int, number: int | None) -> None:
    if size > limits.LINE_BYTES:
        raise UnreadableError(f"the line is over the limit of {limits.LINE_BYTES // limits.MIB} MiB", number)


def peek(chunks: Iterator[bytes], size: int = 4) -> tuple[bytes, Iterator[bytes]]:
    """At least `size` bytes if there are so many, and all the chunks again."""
    parts, taken = [], 0
    while taken < size and (chunk := next(chunks, None)) is not None:
        parts.append(chunk)
        taken += len(chunk)
    head = b"".join(parts)
    return head, chain([head], chunks)


def readable_head(head: bytes) -> bytes:
    """The start of a file as UTF-8, as far as it can be unpacked."""
    parts, size = [], 0
    with suppress(UnreadableError):
        for chunk in utf8(content(Blob("", len(head), iter([head])))):
            parts.append(chunk)
            if (size := size + len(chunk)) >= limits.LOG_HEAD_BYTES:
                break
    return b"".join(parts)


class _Stream(io.RawIOBase):
    """Chunks as the file that a decompressor wants."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest, self.taken = filter(None, chunks), memoryview(b""), 0

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest, self.taken = self._rest[:size], self._rest[size:], self.taken + size
        return size


def _unpacked(unpack: Callable[[Any], Any], stream: _Stream) -> Iterator[bytes]:
    try:
        with unpack(stream) as file:
            while part := file.read1(limits.MIB):
                if file.tell() > max(limits.GZIP_FREE_BYTES, stream.taken * limits.GZIP_RATIO):
                    raise UnreadableError(f"it decompresses to over {limits.GZIP_RATIO} times its size, the limit")
                yield part
    except EOFError:
        raise UnreadableError("the compressed data is cut off") from None
    except (OSError, zlib.error, lzma.LZMAError) as error:
        raise UnreadableError(f"the compressed data is damaged ({error})") from None
