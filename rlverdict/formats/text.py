"""Bytes as lines or documents, whatever the compression, encoding and line ends, within the limits."""

from __future__ import annotations

import codecs
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import stringzilla

from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_GZIP = b"\x1f\x8b"
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

# Once it has freed a large block, glibc keeps that much for reuse. Otherwise it hands each 7 MB line
# back to the kernel and faults the next one in, which makes reading lines three times as slow.
bytes(30 * limits.MIB)


def content(blob: Blob) -> Iterator[bytes]:
    """The file's bytes, decompressed if they are gzip."""
    head, chunks = peek(blob.chunks)
    return _gunzip(chunks) if head.startswith(_GZIP) and not blob.start else chunks


def is_plain(head: bytes) -> bool:
    """Whether a later part of such a file can be read without what comes before."""
    return not head.startswith((_GZIP, *(mark for mark, _ in _MARKS)))


def whole_lines(data: bytes, start: int) -> tuple[int, int]:
    """How many bytes and lines of `data` are complete."""
    return data.rfind(b"\n") + 1, stringzilla.count(data, b"\n")


def whole_terminal_lines(data: bytes, start: int) -> tuple[int, int]:
    """A carriage return completes what was shown too, though it starts no new line."""
    end, count = whole_lines(data, start)
    return max(end, data.rfind(b"\r", end) + 1), count


def utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    head, chunks = peek(chunks)
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return _transcode(chunks, encoding)
    return chain([next(chunks, b"").removeprefix(codecs.BOM_UTF8)], chunks)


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


def decoded(data: bytes) -> str:
    """Text that a person may have saved from a Windows editor or a spreadsheet."""
    data = b"".join(utf8(iter([data])))
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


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


def _gunzip(chunks: Iterator[bytes]) -> Iterator[bytes]:
    member, taken, given = zlib.decompressobj(wbits=31), 0, 0
    for data in chunks:
        for start in range(0, len(data), 1 << 14):  # small steps bound what one call can put out
            rest = data[start : start + (1 << 14)]
            taken += len(rest)
            while rest := rest.lstrip(b"\0") if member.eof else rest:
                if member.eof:
                    member = zlib.decompressobj(wbits=31)
                try:
                    out = member.decompress(rest)
                except zlib.error as error:
                    raise UnreadableError(f"the gzip data is damaged ({error})") from None
                rest, given = member.unused_data, given + len(out)
                if given > max(limits.GZIP_FREE_BYTES, taken * limits.GZIP_RATIO):
                    raise UnreadableError(f"it decompresses to over {limits.GZIP_RATIO} times its size, the limit")
                yield out
    if not member.eof:
        raise UnreadableError("the gzip data is cut off")


def _transcode(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding):
            yield text.encode()
    except UnicodeError:
        raise UnreadableError(f"it starts as {encoding.upper()} text, but is not") from None
