"""The container that torch.save writes, vetted so that a small file cannot claim much memory."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from rlverdict.errors import RlverdictError, UnreadableError
from rlverdict.evidence import limits
from rlverdict.formats import text
from rlverdict.store import Blob
from rlverdict.words import shorten

# Runs of the pickle opcodes that have a fixed size or end in a newline, and claim no memory.
_HARMLESS = re.compile(
    rb"(?:[Kqh\x80\x82].|[M\x83]..|G.{8}|[Jj\x84].{4}|r..[\x00-\x07]\x00"
    rb"|[(012NQRabd}el\]ost)u\x81\x85-\x89\x8f-\x94\x97\x98]|[FILPSVg][^\n]*+\n|[ci][^\n]*+\n[^\n]*+\n)*+",
    re.DOTALL,
)
_LENGTH_BYTES = {**dict.fromkeys(b"UC\x8a\x8c", 1), **dict.fromkeys(b"TXB\x8b", 4), **dict.fromkeys(b"\x8d\x8e\x96", 8)}
_STOP, _FRAME, _LONG_PUT = b".\x95r"


def source(blob: Blob) -> IO[bytes]:
    if blob.local_path and blob.size <= limits.TENSOR_BYTES:
        next(blob.chunks, None)  # for the store's own error, if the file cannot be opened
        return open(blob.local_path, "rb")
    return io.BytesIO(text.whole(blob, limits.TENSOR_BYTES, text=False))


@contextmanager
def as_unreadable(what: str) -> Iterator[None]:
    """The loaders raise almost anything for a damaged file."""
    try:
        yield
    except (UnreadableError, RlverdictError, MemoryError):
        raise
    except Exception as error:
        detail = shorten(str(error).strip().partition("\n")[0], 120) or type(error).__name__
        raise UnreadableError(f"it is not a whole {what} ({detail})") from None


def pickled(file: IO[bytes]) -> tuple[zipfile.ZipFile, str, bytes]:
    """The archive, the folder of its members, and its vetted pickle."""
    archive = zipfile.ZipFile(file)
    members = archive.infolist()
    size = sum(member.file_size for member in members)
    packed = sum(member.compress_size for member in members)
    if size > min(limits.TENSOR_BYTES, max(limits.GZIP_FREE_BYTES, packed * limits.GZIP_RATIO)):
        raise UnreadableError(f"it unpacks to {size:,} bytes, which is over the limit")
    name = next((m.filename for m in members if m.filename.endswith("/data.pkl")), None)
    if name is None:
        raise UnreadableError("it is a zip archive, but not one that torch.save wrote")
    data = archive.read(name)
    vet(data)
    return archive, name.removesuffix("data.pkl"), data


def vet(data: bytes, place: int = 0) -> int:
    """Where the pickle at `place` ends. Refuses one that declares more than it holds.

    The unpickler allocates what an opcode declares before it reads on: five bytes can ask for 64 GB.
    """
    while (run := _HARMLESS.match(data, place)) and (place := run.end()) < len(data):
        code, place = data[place], place + 1
        if code == _STOP:
            return place
        width = 8 if code == _FRAME else 4 if code == _LONG_PUT else _LENGTH_BYTES.get(code, 0)
        size, place = int.from_bytes(data[place : place + width], "little"), place + width
        if not width or size > len(data):
            break
        if code in _LENGTH_BYTES:
            place += size
    raise UnreadableError("it is not a whole file of torch.save: its pickle is damaged or cut off")
