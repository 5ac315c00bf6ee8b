"""Where one process's evidence goes: straight into a local trial, or into a spool that a thread uploads."""

from __future__ import annotations

import logging
import os
import shutil
import tempfile
import uuid
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress

from rlverdict.model.errors import RlverdictError
from rlverdict.store import locations, store_for
from rlverdict.store.retry import retrying

_PART_BYTES = 4 << 20  # an object cannot be appended to, so the open part is uploaded anew after each rollout
_PATIENCE = 5.0  # seconds that a rollout waits for the upload of the one before


class OutputFolder:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        self.url = locations.normal(out)
        self._store = store_for(self.url)
        self.is_remote = bool(locations.scheme(self.url))
        self._path = tempfile.mkdtemp(prefix="rlverdict-") if self.is_remote else self.url
        self._job = uuid.uuid4().hex[:8]
        self._parts: dict[str, int] = {}
        self._changed: dict[str, tuple[int, bool]] = {}  # since the last upload began: the size, and if it is final
        self._unsent: dict[str, tuple[int, bool]] = {}  # the thread's own
        self._uploader = ThreadPoolExecutor(1, "rlverdict-upload")
        self._upload: Future[None] | None = None
        self._is_behind = self._is_marked = False

    def append(self, name: str, lines: bytes) -> None:
        """`name` is the path without .jsonl."""
        path = f"{name}.{self._job}.{self._parts.get(name, 0)}.jsonl" if self.is_remote else f"{name}.jsonl"
        size = self._put(path, lines, "ab")
        if self.is_remote:
            self._changed[path] = (size, is_full := size > _PART_BYTES)
            self._parts[name] = self._parts.get(name, 0) + is_full

    def write(self, path: str, data: bytes) -> None:
        folder, _, name = path.rpartition("/")
        self._put(draft := f"{folder}/.{name}.{self._job}", data, "wb")
        os.replace(f"{self._path}/{draft}", f"{self._path}/{path}")
        if self.is_remote:
            self._changed[path] = (len(data), True)

    def upload(self) -> None:
        """Start it, off the step's path. A store that is slow or down holds no rollout up twice."""
        if self._upload and not self._is_behind and wait([self._upload], _PATIENCE).not_done:
            self._is_behind = True
        if self._changed and (not self._upload or self._upload.done()):
            changed, self._changed = self._changed, {}
            self._upload = self._uploader.submit(self._send_or_warn, changed)

    def close(self) -> bool:
        """Whether all was stored. The spool stays if the store fails, so nothing is lost and it can be called again."""
        if self._upload:
            wait([self._upload])
        self._unsent, self._changed = self._unsent | self._changed, {}
        if self.is_remote:
            try:
                retrying(self._send)
            except (RlverdictError, OSError) as error:
                warn(f"{error} Copy what is in {self._path} to {self.url}, and remove any events/unstored.* there.")
                return False
            shutil.rmtree(self._path, ignore_errors=True)
        return True

    def mark_unstored(self, is_unstored: bool) -> bool:
        """An empty file, which a full disk often still takes, makes it a gap. Returns whether the mark is right."""
        url = locations.join(self.url, f"events/unstored.{self._job}.jsonl")
        with suppress(RlverdictError):
            if is_unstored and not self._is_marked:
                self._store.write(url, b"")
            elif self._is_marked and not is_unstored:
                self._store.remove(url)
            self._is_marked = is_unstored
        return self._is_marked == is_unstored

    def mark(self, finished: bool) -> None:
        url = locations.join(self.url, "_SUCCESS")
        try:
            if finished:
                retrying(self._store.write, url, b"")
            elif self._store.stat(url):
                self._store.remove(url)
        except RlverdictError as error:
            warn(str(error))

    def _put(self, path: str, data: bytes, mode: str) -> int:
        full = f"{self._path}/{path}"
        try:
            file = open(full, mode)  # noqa: SIM115
        except FileNotFoundError:
            os.makedirs(os.path.dirname(full), exist_ok=True)
            file = open(full, mode)  # noqa: SIM115
        with file:
            file.write(data)
            return file.tell()

    def _send_or_warn(self, changed: dict[str, tuple[int, bool]]) -> None:
        was_failing = bool(self._unsent)
        self._unsent |= changed
        try:
            self._send()
        except (RlverdictError, OSError) as error:
            if not was_failing:
                warn(f"{error} Training goes on, and the evidence waits in {self._path}.")
        self._is_behind = bool(self._unsent)

    def _send(self) -> None:
        """The events go last, as they say how far the evidence is complete."""
        for path, (size, is_final) in sorted(self._unsent.items(), key=lambda each: each[0].startswith("events/")):
            with open(f"{self._path}/{path}", "rb") as file:
                self._store.write(locations.join(self.url, path), file.read(size if not is_final else -1))
            del self._unsent[path]
            if is_final:
                os.unlink(f"{self._path}/{path}")


def warn(message: str) -> None:
    logging.getLogger("rlverdict").warning("rlverdict: %s", message)
