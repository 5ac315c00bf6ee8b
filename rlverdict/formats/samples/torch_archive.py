"""The container that torch.save writes, vetted so that a small file cannot claim much memory."""

from __future__ import annotations

import io
import struct
import tempfile
import zipfile
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import pairwise
from typing import IO

from rlverdict.formats import text
from rlverdict.formats.samples.pickle_walk import Walked, read_at, walk
from rlverdict.model import limits
from rlverdict.model.errors import RlverdictError, UnreadableError
from rlverdict.model.secrets import echoed
from rlverdict.store import Blob

_LOCAL_HEADER = struct.Struct("<26xHH")  # the sizes of a member's name and extra field
_ALIGNMENT = 64
_IN_MEMORY = 16 * limits.MIB


def source(blob: Blob) -> IO[bytes]:
    """A file that can be read at any place. A large one from a store waits in an unnamed temporary file."""
    if blob.size > limits.TENSOR_BYTES:
        raise text.too_large(limits.TENSOR_BYTES)
    if blob.local_path:
        next(blob.chunks, None)  # for the store's own error, if the file cannot be opened
        return open(blob.local_path, "rb")
    return _spooled(blob.chunks, blob.size)


def _spooled(chunks: Iterable[bytes], size: int) -> IO[bytes]:
    file = io.BytesIO() if size <= _IN_MEMORY else tempfile.TemporaryFile()  # noqa: SIM115
    try:
        file.writelines(chunks)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return file


@contextmanager
def as_unreadable(what: str) -> Iterator[None]:
    """The loaders raise almost anything for a damaged file."""
    try:
        yield
    except (UnreadableError, RlverdictError, MemoryError):
        raise
    except Exception as error:
        detail = echoed(str(error).strip().partition("\n")[0], 120) or type(error).__name__
        raise UnreadableError(f"it is not a whole {what} ({detail})") from None


class Archive:
    """The zip archive of torch 1.6 and later."""

    def __init__(self, file: IO[bytes], largest: int = limits.TENSOR_BYTES) -> None:
        self._file, self._zip = file, zipfile.ZipFile(file)
        members = self._zip.infolist()
        size = sum(member.file_size for member in members)
        packed = sum(member.compress_size for member in members)
        if size > min(largest, max(limits.GZIP_FREE_BYTES, packed * limits.GZIP_RATIO)):
            raise UnreadableError(f"it unpacks to {size:,} bytes, which is over the limit")
        found = next((member for member in members if member.filename.endswith("/data.pkl")), None)
        if found is None:
            raise UnreadableError("it is a zip archive, but not one that torch.save wrote")
        self._pickle = found

    @cached_property
    def _next_header(self) -> dict[int, int]:
        return dict(pairwise(sorted(member.header_offset for member in self._zip.infolist())))

    def extent(self, key: str) -> tuple[int, int]:
        """The start and the size of a storage. torch aligns it, which spares a request for its own header."""
        member = self._zip.getinfo(f"{self._pickle.filename.removesuffix('.pkl')}/{key}")
        if member.compress_type != zipfile.ZIP_STORED:
            raise UnreadableError("its tensors are compressed, which torch.save never does")
        end = self._next_header.get(member.header_offset, 0)
        starts = (end - descriptor - member.file_size for descriptor in (0, 16, 24))
        aligned = (start for start in starts if start > member.header_offset and not start % _ALIGNMENT)
        return next(aligned, None) or self._start_of(member), member.file_size

    def _start_of(self, member: zipfile.ZipInfo) -> int:
        sizes = _LOCAL_HEADER.unpack(read_at(self._file, member.header_offset, _LOCAL_HEADER.size))
        return int(member.header_offset + _LOCAL_HEADER.size + sum(sizes))

    def storage(self, key: str) -> bytes:
        return self._zip.read(f"{self._pickle.filename.removesuffix('.pkl')}/{key}")

    def pickled(self) -> tuple[IO[bytes], Walked]:
        """The vetted pickle, and the file that its spans are in."""
        member = self._pickle
        with self._zip.open(member) as stream:
            chunks = iter(partial(stream.read, limits.MIB), b"")
            if member.compress_type != zipfile.ZIP_STORED:
                unpacked = _spooled(chunks, member.file_size)
                return unpacked, walk(unpacked, 0, member.file_size)
            deque(chunks, maxlen=0)  # for its checksum
        start = self._start_of(member)
        return self._file, walk(self._file, start, start + member.file_size)


def is_archive(file: IO[bytes]) -> bool:
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    return is_zip
