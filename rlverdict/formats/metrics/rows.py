"""Rows of metrics, from any format, gathered into the blocks of one table."""

from __future__ import annotations

import math
import re
from array import array
from collections.abc import Mapping
from typing import Any

from rlverdict.errors import UnreadableError
from rlverdict.evidence.scan import Block
from rlverdict.formats.metrics.own_steps import on_own_axis
from rlverdict.trainers.names import key as name_key
from rlverdict.words import shorten

STEP_COLUMNS = ("step", "global_step", "_step")  # in order of preference
_NONFINITE = {"nan": math.nan, "null": math.nan, "inf": math.inf, "infinity": math.inf, "\u221e": math.inf}
_PLAIN = {int, float}
# What json.dumps(default=str) makes of a NumPy float. Quoted whole numbers are more often ids, and stay text.
_QUOTED_FLOAT = re.compile(r"-?[0-9]+(\.[0-9]+(e[-+]?[0-9]+)?|e[-+][0-9]+)", re.IGNORECASE)


def numbers(row: Mapping[Any, Any]) -> tuple[tuple[Any, ...], array[float]]:
    """The names and values of a row's numbers. Null, and NaN or infinity as text, are non-finite."""
    if _PLAIN.issuperset(map(type, row.values())):
        try:
            return tuple(row), array("d", list(row.values()))
        except OverflowError:
            pass
    found = {name: number for name, value in row.items() if (number := _number(value)) is not None}
    return tuple(found), array("d", found.values())


def nonfinite(text: str) -> float | None:
    """The value of a word such as NaN or -inf."""
    value = _NONFINITE.get(text.strip().lstrip("+-").lower())
    return -value if value and text.lstrip().startswith("-") else value


def _number(value: object) -> float | None:
    if value is None:
        return math.nan
    if isinstance(value, str) and (special := nonfinite(value)) is not None:
        return special
    if isinstance(value, str) and _QUOTED_FLOAT.fullmatch(value):
        return float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def step_number(value: object) -> int:
    try:
        number = float(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else None
    except (ValueError, OverflowError):
        number = None
    if number is None or not number.is_integer() or abs(number) >= 2**62:
        raise UnreadableError(f"the step {shorten(repr(value), 40)} is not a whole number")
    return value if isinstance(value, int) else int(number)


class Clock:
    """When a file's first and last metrics were written, by the times inside it."""

    began: float | None = None
    ended: float | None = None

    def saw(self, time: float | None) -> None:
        if time is not None and 0 < time < math.inf:
            self.began, self.ended = min(time, self.began or time), max(time, self.ended or time)


class Rows:
    def __init__(self) -> None:
        self._blocks: dict[tuple[str, ...], tuple[array[int], array[int], array[float]]] = {}

    def add(self, step: int, line: int, names: tuple[str, ...], values: array[float]) -> None:
        if not names:
            return
        block = self._blocks.get(names)
        if block is None:
            block = self._blocks[names] = (array("q"), array("q"), array("d"))
        block[0].append(step)
        block[1].append(line)
        block[2].extend(values)

    def add_object(self, row: object, line: int) -> None:
        """A JSON row: its metrics stand beside its step or, in verl's file logger, under `data`."""
        if not isinstance(row, dict):
            raise UnreadableError("the row is not a JSON object")
        key = next((key for key in STEP_COLUMNS if row.get(key) is not None), None)
        if key is None:
            key = next((k for k in row if k.strip().lower() in STEP_COLUMNS and row[k] is not None), None)
        step = row.get(key)
        if isinstance(row.get("data"), dict):
            row |= row.pop("data")
        names, values = numbers(row)
        if key is not None:
            self.add(step_number(step), line, names, values)
        elif names:
            raise UnreadableError("the row has no step, global_step or _step")

    def blocks(self) -> list[Block]:
        blocks = []
        for names in list(self._blocks):
            steps, lines, values = self._blocks.pop(names)
            blocks.append(Block(list(names), steps.tobytes(), lines.tobytes(), values.tobytes()))
        return on_own_axis(blocks) if all(map(_counts_calls, blocks)) else blocks


def _counts_calls(block: Block) -> bool:
    """W&B's `_step` goes up with each call of its logger, so it can be far ahead of the trainer's own step."""
    columns = set(map(name_key, block.names))
    return "_step" in columns and columns.isdisjoint(("step", "global_step"))
