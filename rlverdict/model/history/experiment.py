"""An experiment's trials in the order in which they ran, and the first that went bad."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import msgspec

from rlverdict.model.history.drift import Drift, drifts
from rlverdict.model.history.separation import Separation, Settings, separations, varying
from rlverdict.model.history.summary import Summary
from rlverdict.model.settings import Value
from rlverdict.model.text import natural
from rlverdict.model.verdict import Change

_COMPARED, _VARIED = 100, 4  # the newest trials; settings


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
    first_failure: str | None = None  # if that is before first_bad
    has_settings: bool = False
    separates: list[Separation] = []
    varied: dict[str, dict[str, Value]] = {}  # by trial, a few of the settings in which they differ


def in_order(trials: Iterable[Summary]) -> list[Summary]:
    return sorted(trials, key=lambda trial: (trial.time, natural(trial.name)))


def overview_of(
    trials: list[Summary],
    changes: Callable[[str, str], list[Change]],
    settings_of: Callable[[list[str]], Mapping[str, Settings]],
) -> Overview:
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
    first = next(trial.name for trial in decided if trial.status == "fail")
    settings = {name: each for name, each in settings_of([t.name for t in decided[-_COMPARED:]]).items() if each}
    failed, passed = (
        [settings[t.name] for t in decided if t.name in settings and t.status == s] for s in ("fail", "pass")
    )
    separates = list(separations(failed, passed))
    keys = list(dict.fromkeys([*(each.key for each in separates), *varying(list(settings.values()))]))[:_VARIED]
    return Overview(
        bad,
        good,
        decided[end].name if decided[end:] else None,
        found,
        drifting,
        first_failure=None if first == bad else first,
        has_settings=bad in settings and good in settings,
        separates=separates,
        varied={name: {key: each[key] for key in keys} for name, each in settings.items()} if keys else {},
    )
