"""What every store offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from rlverdict.model.errors import InputsChangedError, UnreadableError
from rlverdict.store import locations

ANY_VERSION = "*"
_LISTED = (".hydra", ".metadata")
UNCONDITIONAL = (
    "This store takes no conditional writes, so a version is compared just before each write. Of two checks that"
    " publish at the same moment the older may win, until the next sweep."
)


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One file, pinned to the version that was listed."""

    path: str
    size: int
    version: str
    modified: float
    obstacle: str | None = None  # why it cannot be read: it may then be a folder or a link
    foreign: str | None = None  # of a link that was not followed: why it is not part of the folder
    start: int = 0  # where reading begins; it ends at `size`

    def head(self, size: int) -> Entry:
        """Its first bytes, of whichever version is there: a file that is no evidence may go on growing."""
        return Entry(self.path, min(size, self.size), ANY_VERSION, self.modified, self.obstacle)

    def part(self, start: int, end: int) -> Entry:
        """Of whichever version is there: a file that grows keeps the bytes that it has."""
        return Entry(self.path, end, ANY_VERSION, self.modified, self.obstacle, start=start)


@dataclass(frozen=True)
class Blob:
    """A pinned file, open for reading once."""

    path: str
    size: int
    chunks: Iterator[bytes]
    local_path: str | None = None
    start: int = 0  # of a part of a file: the bytes before it,
    before: int = 0  # and the lines or records in those


def is_hidden(path: str) -> bool:
    """Hydra keeps a run's settings in a hidden folder, and torch a checkpoint's index in a hidden file."""
    return "/." in f"/{path}" and any(part.startswith(".") and part not in _LISTED for part in path.split("/"))


def bare(etag: object) -> str:
    """Some stores quote an ETag in one reply and not in another."""
    return str(etag).removeprefix("W/").strip('"')


class Store(ABC):
    def caveat(self, url: str) -> str | None:
        """What the writes so far have shown that this store cannot guarantee."""
        return None

    def is_folder(self, url: str) -> bool:
        return self.walk(url) is not None

    @abstractmethod
    def walk(self, url: str) -> list[Entry] | None:
        """The visible files at any depth below a folder, or None if there is no such folder."""

    @abstractmethod
    def folders(self, url: str) -> list[str]:
        """The names of the visible folders directly in a folder."""

    @abstractmethod
    def stat(self, url: str) -> Entry | None:
        """A file's entry, with its name as the path, or None if there is no such file."""

    @abstractmethod
    def open_each(self, folder: str, entries: Iterable[Entry]) -> Iterator[Blob]:
        """Raises InputsChangedError, at the latest when exhausted, if a file is not the listed version."""

    @abstractmethod
    def write(self, url: str, data: bytes, replacing: str | None = ANY_VERSION) -> None:
        """Write atomically, if the file is still at version `replacing` (None: absent)."""

    @abstractmethod
    def remove(self, url: str) -> None: ...

    def write_all(self, folder: str, files: Mapping[str, bytes]) -> None:
        for path, data in files.items():
            self.write(locations.join(folder, path), data)

    def read_all(self, urls: Sequence[str], limit: int) -> Iterator[bytes | None]:
        """In order. None also for a file that is over the limit, or cannot be read."""
        for url in urls:
            try:
                yield self.read(url, limit)
            except UnreadableError:
                yield None

    def read(self, url: str, limit: int) -> bytes | None:
        """The present content of a small file, or None if there is no such file."""
        tries = 3
        while (entry := self.stat(url)) is not None:
            if entry.size > limit:
                raise UnreadableError(f"it has {entry.size:,} bytes, over the limit of {limit:,}")
            try:
                blobs = self.open_each(locations.parent(url) or "/", [entry])
                return b"".join(chunk for blob in blobs for chunk in blob.chunks)
            except InputsChangedError:
                if not (tries := tries - 1):
                    raise
        return None


def refusal(why: str) -> Iterator[bytes]:
    yield from ()
    raise UnreadableError(why)
