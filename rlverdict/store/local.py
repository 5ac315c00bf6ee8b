"""A local or mounted file system."""

from __future__ import annotations

import errno
import os
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from rlverdict.model.errors import (
    InputsChangedError,
    StoreError,
    TransientStoreError,
    UnreadableError,
    WriteConflictError,
)
from rlverdict.store import links
from rlverdict.store.base import ANY_VERSION, Blob, Entry, Store, is_hidden, refusal

_CHUNK = 1 << 20
_PASSING = (errno.ESTALE, errno.ETIMEDOUT, errno.EAGAIN)  # on a network file system


class LocalStore(Store):
    def walk(self, url: str) -> list[Entry] | None:
        with _reporting("list", url):
            try:
                return sorted(_walk(url, "", (os.path.realpath(url),)), key=lambda entry: entry.path)
            except (FileNotFoundError, NotADirectoryError):
                return None

    def is_folder(self, url: str) -> bool:
        return os.path.isdir(url)

    def folders(self, url: str) -> list[str]:
        with _reporting("list", url), os.scandir(url) as children:
            return sorted(c.name for c in children if c.is_dir() and not c.name.startswith("."))

    def stat(self, url: str) -> Entry | None:
        with _reporting("read", url):
            try:
                status = os.stat(url)
            except (FileNotFoundError, NotADirectoryError):
                return None
        return None if stat.S_ISDIR(status.st_mode) else _entry(os.path.basename(url), status)

    def open_each(self, folder: str, entries: Iterable[Entry]) -> Iterator[Blob]:
        for entry in entries:
            path = os.path.join(folder, entry.path)
            if entry.obstacle:
                yield Blob(entry.path, 0, refusal(entry.obstacle))
                continue
            yield Blob(entry.path, entry.size, _chunks(path, entry.start, entry.size - entry.start), path)
            if entry.version != ANY_VERSION and ((now := self.stat(path)) is None or now.version != entry.version):
                raise InputsChangedError(f"{path} changed while it was being read.")

    def write(self, url: str, data: bytes, replacing: str | None = ANY_VERSION) -> None:
        folder, name = os.path.split(url)
        draft = os.path.join(folder, f".{name}.{uuid.uuid4().hex}.tmp")
        with _reporting("write", url):
            os.makedirs(folder, exist_ok=True)
            try:
                with open(draft, "wb") as file:
                    file.write(data)
                if replacing == ANY_VERSION:
                    os.replace(draft, url)
                else:
                    self._swap(draft, url, replacing)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft)

    def remove(self, url: str) -> None:
        with _reporting("remove", url), suppress(FileNotFoundError):
            os.unlink(url)

    def _swap(self, draft: str, url: str, replacing: str | None) -> None:
        from filelock import FileLock

        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        with FileLock(os.path.join(os.path.dirname(url), ".lock"), timeout=60):
            now = self.stat(url)
            if (now.version if now else None) != replacing:
                raise WriteConflictError(f"Another check wrote {url} first.")
            os.replace(draft, url)


def _walk(folder: str, prefix: str, entered: tuple[str, ...]) -> Iterator[Entry]:
    """`entered` holds the real paths of the top folder, and of the links that were followed to get here."""
    with os.scandir(folder) as scan:
        children = [child for child in scan if not is_hidden(child.name)]
    for child in children:
        path = prefix + os.fsencode(child.name).decode(errors="backslashreplace")
        if not path.endswith(child.name):
            yield _obstacle(path, "its name is not UTF-8")
            continue
        try:
            yield from _child(child, path, entered)
        except FileNotFoundError:  # unless it is a link, it has just been removed
            if child.is_symlink():
                yield _obstacle(path, "it is a link to something that does not exist")
        except OSError as error:
            yield _obstacle(path, (error.strerror or "it cannot be opened").lower())


def _child(child: os.DirEntry[str], path: str, entered: tuple[str, ...]) -> Iterator[Entry]:
    if not stat.S_ISDIR((status := child.stat()).st_mode):
        yield _entry(path, status)
    elif not child.is_symlink():
        yield from _walk(child.path, f"{path}/", entered)
    elif why := links.why_foreign(child.name, target := os.path.realpath(child.path), entered):
        yield Entry(path, 0, why, 0.0, foreign=why)
    elif not links.is_listed_anyway(target, entered):
        yield from _walk(child.path, f"{path}/", (*entered, target))


def _entry(path: str, status: os.stat_result) -> Entry:
    if not stat.S_ISREG(status.st_mode):
        return _obstacle(path, "it is no regular file")
    # The mode is in the version so that a file which was unreadable is read again after a chmod.
    return Entry(path, status.st_size, f"{status.st_size}-{status.st_mtime_ns}-{status.st_mode:o}", status.st_mtime)


def _obstacle(path: str, why: str) -> Entry:
    return Entry(path, 0, why, 0.0, obstacle=why)


def _chunks(path: str, start: int, size: int) -> Iterator[bytes]:
    with _reporting("read", path):
        try:
            with open(path, "rb", buffering=0) as file:
                file.seek(start)
                while size > 0 and (chunk := file.read(min(size, _CHUNK))):
                    size -= len(chunk)
                    yield chunk
        except FileNotFoundError:
            raise InputsChangedError(f"{path} was removed while it was being read.") from None
        except PermissionError:
            raise UnreadableError("permission denied") from None


@contextmanager
def _reporting(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        kind = TransientStoreError if error.errno in _PASSING else StoreError
        raise kind(f"Could not {action} {path}: {error.strerror or error}.") from None
