"""One process's events. Whatever goes wrong in recording becomes an event too, and no exception."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import msgspec

from rlverdict.record.folder import OutputFolder, warn
from rlverdict.record.layout import Place

_HELD_BYTES = 64 << 20  # while the disk fails; past it the log ends, as if the job had died


class Log:
    def __init__(self, folder: OutputFolder, place: Place) -> None:
        self.folder, self.place = folder, place
        self.rollout: int | None = None
        self.attempt: int | None = None
        self._held: dict[str, bytearray] = defaultdict(bytearray)
        self._warned: set[str] = set()
        self._has_ended = False

    @property
    def is_main(self) -> bool:
        return not self.place.cell and not self.place.rank

    def of_main(self, kind: str, **fields: Any) -> None:
        if self.is_main:
            self._add("events/main", {"component": "main"}, kind, fields)

    def of_rank(self, kind: str, **fields: Any) -> None:
        cell, rank = self.place.cell, self.place.rank
        source = {"component": "actor", "cell_index": cell, "rank_within_cell": rank}
        self._add(f"events/actor_cell{cell}_rank{rank}", source, kind, fields)

    def of_attempt(self, kind: str, **fields: Any) -> None:
        self.of_rank(kind, rollout_id=self.rollout, attempt=self.attempt, **fields)

    def add_line(self, name: str, record: dict[str, Any]) -> None:
        """NaN and infinity are written as null, as miles does."""
        if not self._has_ended:
            self._held[name] += msgspec.json.encode(record) + b"\n"

    def flush(self) -> None:
        try:
            for name in list(self._held):
                self.folder.append(name, bytes(self._held[name]))
                del self._held[name]
        except OSError as error:
            self._warn_once("write", f"The events cannot be written to {self.folder.url}: {error.strerror}.")
            if sum(map(len, self._held.values())) > _HELD_BYTES:
                self._held.clear()
                self._has_ended = True
        if not self.folder.is_remote:  # a store is not called on the step's path
            self.folder.mark_unstored(not self.is_written)

    @property
    def is_written(self) -> bool:
        return not self._held and not self._has_ended

    @contextmanager
    def guard(self, task: str) -> Iterator[None]:
        """`task` completes "the recorder could not ..."."""
        try:
            yield
        except Exception as error:
            cause = f"could not {task} ({type(error).__name__}: {str(error)[:200]})"
            self._warn_once(task, f"The recorder {cause}.")
            self.of_attempt("recorder_failure", cause=cause)
            self.flush()

    def _add(self, name: str, source: dict[str, Any], kind: str, fields: dict[str, Any]) -> None:
        self.add_line(name, {"timestamp": datetime.now(UTC), "source": source, "type": kind, **fields})

    def _warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            warn(f"{message} Training goes on, and the verdict will have a gap.")
