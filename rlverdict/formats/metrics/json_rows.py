"""JSON objects as rows of metrics: nested or flat, under whichever name they give their step."""

from __future__ import annotations

import math
import re
from functools import lru_cache
from typing import Any

from rlverdict.formats.metrics.rows import RUN_COLUMNS, STEP_COLUMNS, Rows, numbers, step_number, with_label
from rlverdict.formats.reading import Reading
from rlverdict.model.errors import UnreadableError
from rlverdict.trial.scan import MetricFile

_WRAPPERS = ("data", "metrics", "logs", "log", "scalars", "stats")  # whose name is no part of their metrics'
_DEPTH = 5
_STEP_AND_PLAN = "global_step/max_steps"  # ms-swift's, as in "5/3766"
_LEARNING_RATES = ("learning_rate", "train/learning_rate")
_OF_ITS_OWN_ROW = re.compile(r"eval[_/]|train_(loss|runtime|samples_per|steps_per)|total_flos")
_TRAINING = re.compile(r"(loss|reward|grad_norm)$")


class JsonRows(Rows):
    def __init__(self) -> None:
        super().__init__()
        self._planned: int | None = None
        self._without_step: dict[tuple[str, ...], int] = {}  # names, and their first line

    def add_object(self, row: object, line: int) -> None:
        if not isinstance(row, dict):
            raise UnreadableError("the row is not a JSON object")
        kinds = set(map(type, row.values()))
        if dict in kinds:
            row = flattened(row)
        if isinstance(row.get(_STEP_AND_PLAN), str):
            step, _, planned = row[_STEP_AND_PLAN].partition("/")
            row, self._planned = row | {"step": step_number(step)}, step_number(planned)
        if type(None) in kinds or "learning_rate" in row:
            row = _without_padding(row)
        key = step_key(row)
        names, values = numbers(row)
        if key is not None:
            if names and (labels := _run_keys(tuple(row))):
                names, values = with_label(names, values, map(row.get, labels))
            self.add(step_number(row[key]), line, names, values)
        elif names:
            self._without_step.setdefault(names, line)

    def finish(self, path: str, reading: Reading, has_lines: bool = True) -> MetricFile:
        """A row without a step may be a header or a summary, unless it has what the other rows have."""
        file = self.file(path, has_lines)
        file.planned_step = self._planned if (self._planned or 0) > 0 else None
        logged = {name for block in file.blocks for name in block.names if name not in STEP_COLUMNS}
        for names, line in self._without_step.items():
            if not logged or any(name in logged and _TRAINING.search(name) for name in names):
                cause = "the row has no step, global_step or _step"
                reading.unreadable(
                    path, line if has_lines else None, cause if has_lines else f"in row {line + 1}, {cause}"
                )
        return file


def step_key(row: dict[str, Any]) -> str | None:
    return next((key for key in _step_keys(tuple(row)) if row[key] is not None), None)


@lru_cache(maxsize=256)
def _step_keys(keys: tuple[str, ...]) -> list[str]:
    spelled = {key: key.strip().lower() for key in keys}
    found = [key for key in keys if spelled[key] in STEP_COLUMNS]
    return sorted(found, key=lambda key: (STEP_COLUMNS.index(spelled[key]), key != spelled[key]))


@lru_cache(maxsize=256)
def _run_keys(keys: tuple[str, ...]) -> list[str]:
    return sorted(key for key in keys if key.strip().lower() in RUN_COLUMNS)


def flattened(row: dict[str, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    """`{"actor": {"loss": 1}}` holds `actor/loss`. W&B marks its histograms and tables with `_type`."""
    found = {}
    for name, value in row.items():
        if not isinstance(value, dict):
            found[prefix + name] = value
        elif depth < _DEPTH and "_type" not in value and name not in ("config", "args", "_wandb"):
            found |= flattened(value, "" if not depth and name in _WRAPPERS else f"{prefix}{name}/", depth + 1)
    return found


def _without_padding(row: dict[str, Any]) -> dict[str, Any]:
    """A table library fills what a row did not log with null or NaN. A learning rate is never really either."""
    if any(name in row and _is_empty(row[name]) for name in _LEARNING_RATES):
        return {name: value for name, value in row.items() if not _is_empty(value)}
    if "_step" in row:  # W&B itself spells a real NaN out
        return {name: value for name, value in row.items() if value is not None}
    if any(name in row for name in _LEARNING_RATES):
        return {name: value for name, value in row.items() if not (_is_empty(value) and _OF_ITS_OWN_ROW.match(name))}
    return row


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))
