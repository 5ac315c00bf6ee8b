"""Where one process's evidence goes: straight into a local trial, or into a spool that is uploaded at the end."""

from __future__ import annotations

import os
import shutil
import tempfile
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from rlverdict.store import locations, store_for
from rlverdict.store.retry import retrying

_PART_BYTES = 256 << 20


class Folder:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.url = locations.normal(out)
        self._remote = bool(locations.scheme(self.url))
        self._path = Path(tempfile.mkdtemp(prefix="rlverdict-") if self._remote else self.url)
        # An object cannot be appended to, so each job of a trial uploads files of its own.
        self._job = f".{uuid.uuid4().hex[:8]}" if self._remote else ""
        self._parts: dict[str, int] = {}
        (self._path / "events").mkdir(parents=True, exist_ok=True)

    def log(self, name: str, source: dict[str, Any], **fields: Any) -> None:
        """NaN and infinity are written as null, as miles does."""
        stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        part = self._parts.get(name, 0)
        with (self._path / "events" / f"{name}{self._job}{f'.{part}' if part else ''}.jsonl").open("ab") as file:
            file.write(msgspec.json.encode({"timestamp": stamp, "source": source, **fields}) + b"\n")
            if self._remote and file.tell() > _PART_BYTES:  # each is uploaded from memory, in one request
                self._parts[name] = part + 1

    def write(self, path: str, data: bytes) -> None:
        store_for(str(self._path)).write(str(self._path / path), data)

    def upload(self) -> None:
        """The spool stays if this fails, so nothing is lost and it can be called again."""
        if self._remote and self._path.exists():
            for path in sorted(path for path in self._path.rglob("*") if path.is_file()):
                url = locations.join(self.url, path.relative_to(self._path).as_posix())
                retrying(store_for(url).write, url, path.read_bytes())
            shutil.rmtree(self._path)

    def mark(self, finished: bool) -> None:
        store, url = store_for(self.url), locations.join(self.url, "_SUCCESS")
        if finished:
            retrying(store.write, url, b"")
        elif retrying(store.stat, url):
            retrying(store.remove, url)
