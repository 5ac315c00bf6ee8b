"""An experiment's trials in the order in which they ran, and the first that went bad."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import msgspec

from rlverdict.model.history.drift import Drift, drifts
from rlverdict.model.history.summary import Summary
from rlverdict.model.settings import Value
from rlverdict.model.text import natural
from rlverdict.model.verdict import Change


class Changed(msgspec.Struct, frozen=True):
    key: str
    before: Value
    after: Value


class Overview(msgspec.Struct, frozen=True):
    first_bad: str | None = None  # starts the latest unbroken stretch of failures
    last_good: str | None = None  # the last pass before it
    passes_again: str | None = None  # the first pass after that stretch
    changes: list[Changed] = []  # from last_good to first_bad
    drifts: list[Drift] = []


def in_order(trials: Iterable[Summary]) -> list[Summary]:
    return sorted(trials, key=lambda trial: (trial.time, natural(trial.name)))


def overview_of(trials: list[Summary], changes: Callable[[str, str], list[Change]]) -> Overview:
    """`trials` are in order. One that is inconclusive or running neither begins nor ends a stretch."""
    decided = [trial for trial in trials if trial.status in ("pass", "fail")]
    drifting = drifts([trial for trial in decided if trial.status == "pass"])
    end = len(decided)
    while end and decided[end - 1].status == "pass":
        end -= 1
    start = end
    while start and decided[start - 1].status == "fail":
        start -= 1
    if start == end:
        return Overview(drifts=drifting)
    bad, good = decided[start].name, decided[start - 1].name if start else None
    found = [Changed(each.key, each.before, each.after) for each in changes(good, bad)] if good else []
    return Overview(bad, good, decided[end].name if decided[end:] else None, found, drifting)
