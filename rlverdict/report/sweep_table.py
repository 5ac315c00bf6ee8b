"""What a sweep found."""

from __future__ import annotations

from collections import Counter
from typing import Literal

import msgspec

from rlverdict.errors import RlverdictError
from rlverdict.verdict import EXIT_CODES, Status
from rlverdict.words import counted, natural

RowStatus = Literal["broken", "fail", "inconclusive", "pass", "running"]
_WORST_FIRST: tuple[RowStatus, ...] = ("broken", "fail", "inconclusive", "pass", "running")


class Row(msgspec.Struct, frozen=True):
    trial: str  # relative to the root
    status: RowStatus  # broken: no verdict could be given
    headline: str
    checked: bool = False  # by this sweep
    so_far: Status | None = None  # of a running trial that is watched

    @property
    def has_verdict(self) -> bool:
        return self.status not in ("broken", "running")


class SweepTable(msgspec.Struct, frozen=True):
    root: str
    rows: list[Row]

    @property
    def worst_first(self) -> list[Row]:
        """A running trial that has failed can still be stopped, so it leads."""
        return sorted(
            self.rows, key=lambda row: (row.so_far != "fail", _WORST_FIRST.index(row.status), natural(row.trial))
        )

    @property
    def finished(self) -> list[Row]:
        return [row for row in self.worst_first if row.status != "running"]

    @property
    def exit_code(self) -> int:
        """That of the worst trial. A sweep that finds no finished trial has shown nothing."""
        worst = next((row.status for row in self.finished), "inconclusive")
        return EXIT_CODES.get(worst, RlverdictError.exit_code)

    @property
    def summary(self) -> str:
        if not self.finished:
            running = f"; {counted(len(self.rows), 'trial')} may still be running" if self.rows else ""
            return f"No finished trial was found under {self.root}{running}."
        counts = Counter(row.status for row in self.rows)
        parts = ", ".join(f"{counts[status]:,} {status}" for status in _WORST_FIRST if counts[status])
        checked = sum(row.checked for row in self.rows)
        current = sum(row.has_verdict for row in self.rows) - checked
        return f"{counted(len(self.rows), 'trial')}: {parts}. Checked now: {checked:,}; already current: {current:,}."
