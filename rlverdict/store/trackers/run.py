"""What every tracker tells of a run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class TrackedRun:
    id: str
    name: str
    url: str
    status: str  # as its tracker spells it
    is_running: bool
    modified: float
    progress: Callable[[], object]  # what changes whenever it logs
    settings: Callable[[], dict[str, Any]]
    history: Callable[[], Iterator[dict[str, Any]]]  # every row, in the order of logging


class Tracker(Protocol):
    name: str

    def is_a_run(self, url: str) -> bool:
        """By its address alone."""

    def run(self, url: str) -> TrackedRun | None: ...

    def runs(self, url: str) -> list[TrackedRun] | None:
        """Of a project or an experiment."""
