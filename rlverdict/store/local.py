"""A local or mounted file system."""

from __future__ import annotations

import os
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from rlverdict.errors import InputsChangedError, StoreError, UnreadableError, WriteConflictError
from rlverdict.store.base import ANY_VERSION, Blob, Entry, Store

_CHUNK = 1 << 20
_NOT_A_FILE = "not-a-file"


class LocalStore(Store):
    def walk(self, url: str) -> list[Entry] | None:
        with _reporting("list", url):
            try:
                return sorted(_walk(url, "", (os.path.realpath(url),)), key=lambda entry: entry.path)
            except (FileNotFoundError, NotADirectoryError):
                return None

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
            if entry.version == _NOT_A_FILE:
                yield Blob(entry.path, 0, _refuse())
                continue
            yield Blob(entry.path, entry.size, _chunks(path, entry.size), path)
            if (now := self.stat(path)) is None or now.version != entry.version:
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


def _walk(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[Entry]:
    with os.scandir(folder) as scan:
        children = [child for child in scan if not child.name.startswith(".")]
    for child in children:
        name = os.fsencode(child.name).decode(errors="backslashreplace")
        try:
            status = child.stat()
        except OSError:  # a broken link, or a file that has just been removed
            status = None
        if status is None or name != child.name:
            yield Entry(prefix + name, 0, _NOT_A_FILE, 0.0)
        elif not stat.S_ISDIR(status.st_mode):
            yield _entry(prefix + name, status)
        elif (real := os.path.realpath(child.path)) not in above:
            with suppress(FileNotFoundError):
                yield from _walk(child.path, f"{prefix}{name}/", (*above, real))


def _entry(path: str, status: os.stat_result) -> Entry:
    # The mode is in the version so that a file which was unreadable is read again after a chmod.
    version = f"{status.st_size}-{status.st_mtime_ns}-{status.st_mode:o}"
    return Entry(path, status.st_size, version if stat.S_ISREG(status.st_mode) else _NOT_A_FILE, status.st_mtime)


def _chunks(path: str, size: int) -> Iterator[bytes]:
    with _reporting("read", path):
        try:
            with open(path, "rb", buffering=0) as file:
                while size > 0 and (chunk := file.read(min(size, _CHUNK))):
                    size -= len(chunk)
                    yield chunk
        except FileNotFoundError:
            raise InputsChangedError(f"{path} was removed while it was being read.") from None
        except PermissionError:
            raise UnreadableError("permission denied") from None


def _refuse() -> Iterator[bytes]:
    yield from ()
    raise UnreadableError("it is a broken link or no regular file, or its name is not UTF-8")


@contextmanager
def _reporting(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"Could not {action} {path}: {error.strerror or error}.") from None
