"""The settings that tell an experiment's failed trials from its passed ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import comb

import msgspec

from rlverdict.model.history.changes import may_matter
from rlverdict.model.secrets import HIDDEN
from rlverdict.model.settings import Value

_BY_CHANCE = 0.05  # that any of the settings which vary would separate them
Settings = Mapping[str, Value]


class Separation(msgspec.Struct, frozen=True):
    key: str
    failed: list[Value]  # its values in those trials
    passed: list[Value]
    message: str


def varying(trials: Sequence[Settings]) -> list[str]:
    """Of the keys that all of them recorded."""
    shared = [key for key in (trials[0] if trials else ()) if all(key in each for each in trials)]
    values = {key: {each[key] for each in trials} for key in filter(may_matter, shared)}
    return sorted(key for key, seen in values.items() if len(seen) > 1 and HIDDEN not in seen)


def separations(failed: Sequence[Settings], passed: Sequence[Settings]) -> Iterator[Separation]:
    keys = varying([*failed, *passed]) if failed and passed else []
    if 2 * len(keys) / comb(len(failed) + len(passed), len(failed)) > _BY_CHANCE:
        return
    for key in keys:
        bad, good = (sorted({each[key] for each in trials}, key=_order) for trials in (failed, passed))
        if how := _how(bad, good):
            message = f"all {len(failed)} trials with {how[0]} failed, and none of the {len(passed)} {how[1]}."
            yield Separation(key, bad, good, message)


def _order(value: Value) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (0, str(value))


def _how(bad: list[Value], good: list[Value]) -> tuple[str, str] | None:
    if not set(bad).isdisjoint(good):
        return None
    if all(type(value) in (int, float) for value in (*bad, *good)):
        if _order(bad[0]) > _order(good[-1]):
            return f"{bad[0]} or more" if len(bad) > 1 else f"{bad[0]}", "below it"
        if _order(bad[-1]) < _order(good[0]):
            return f"{bad[-1]} or less" if len(bad) > 1 else f"{bad[-1]}", "above it"
    return (str(bad[0]), "with another value") if len(bad) == 1 else None
