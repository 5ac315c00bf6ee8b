"""Any other fsspec file system. A version is compared before and after, as no condition can be sent."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

import fsspec

from rlverdict.model.errors import (
    InputsChangedError,
    UsageError,
    WriteConflictError,
)
from rlverdict.store import locations
from rlverdict.store.base import ANY_VERSION, UNCONDITIONAL, Blob, Entry, Store, bare, is_hidden
from rlverdict.store.foreign_errors import translated

_TIMES = ("mtime", "last_modified", "LastModified", "updated", "created")


class FsspecStore(Store):
    def __init__(self, scheme: str) -> None:
        try:
            fsspec.get_filesystem_class(scheme)
        except (ValueError, ImportError) as error:
            raise UsageError(f"{scheme}:// cannot be read here: {error}") from None

    def caveat(self, url: str) -> str | None:
        return UNCONDITIONAL

    def walk(self, url: str) -> list[Entry] | None:
        with _opened(url) as (fs, path):
            if not fs.exists(path) or not fs.isdir(path):
                return None
            found = fs.find(path, detail=True)
            entries = [_entry(name[len(path) + 1 :], found[name]) for name in sorted(found)]
        return [entry for entry in entries if not is_hidden(entry.path)]

    def folders(self, url: str) -> list[str]:
        with _opened(url) as (fs, path):
            found = [info["name"] for info in fs.ls(path, detail=True) if info["type"] == "directory"]
        return sorted(name for full in found if not is_hidden(name := locations.name(full.rstrip("/"))))

    def stat(self, url: str) -> Entry | None:
        with _opened(url) as (fs, path), suppress(FileNotFoundError):
            if (info := fs.info(path))["type"] == "file":
                return _entry(locations.name(url), info)
        return None

    def open_each(self, folder: str, entries: Iterable[Entry]) -> Iterator[Blob]:
        for entry in entries:
            url = locations.join(folder, entry.path)
            yield Blob(entry.path, entry.size, _chunks(url, entry.start, entry.size - entry.start))
            if entry.version != ANY_VERSION and ((now := self.stat(url)) is None or now.version != entry.version):
                raise InputsChangedError(f"{url} changed while it was being read.")

    def write(self, url: str, data: bytes, replacing: str | None = ANY_VERSION) -> None:
        if replacing != ANY_VERSION and (now.version if (now := self.stat(url)) else None) != replacing:
            raise WriteConflictError(f"Another check wrote {url} first.")
        with _opened(url) as (fs, path):
            fs.makedirs(path.rpartition("/")[0], exist_ok=True)
            fs.pipe_file(path, data)

    def remove(self, url: str) -> None:
        with _opened(url) as (fs, path), suppress(FileNotFoundError):
            fs.rm_file(path)


def _entry(path: str, info: dict[str, Any]) -> Entry:
    when = next((info[key] for key in _TIMES if info.get(key)), 0.0)
    if isinstance(when, str):
        when = datetime.fromisoformat(when)
    modified = when.timestamp() if isinstance(when, datetime) else float(when)
    version = info.get("etag") or info.get("ETag") or f"{info['size']}-{modified}"
    return Entry(path, info["size"], bare(version), modified)


def _chunks(url: str, start: int, size: int) -> Iterator[bytes]:
    with _opened(url) as (fs, path), suppress(FileNotFoundError), fs.open(path, "rb") as file:
        file.seek(start)
        while size > 0 and (chunk := file.read(min(size, 8 << 20))):
            size -= len(chunk)
            yield chunk


@contextmanager
def _opened(url: str) -> Iterator[tuple[Any, str]]:
    try:
        fs, path = fsspec.url_to_fs(url)
        fs.invalidate_cache()
        yield fs, path
    except Exception as error:
        raise translated(error, url) from None
