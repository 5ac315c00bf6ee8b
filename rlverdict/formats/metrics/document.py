"""Metrics in one JSON document: a Hugging Face trainer state, NeMo-RL's, or Megatron's golden values."""

from __future__ import annotations

from array import array
from contextlib import suppress
from typing import Any

from rlverdict.errors import UnreadableError
from rlverdict.evidence import limits
from rlverdict.evidence.scan import Block, MetricFile
from rlverdict.formats import json_text, text
from rlverdict.formats.metrics import json_lines
from rlverdict.formats.metrics.rows import STEP_COLUMNS, Rows, numbers, step_number
from rlverdict.formats.reading import Reading
from rlverdict.store import Blob


def read(blob: Blob, reading: Reading) -> None:
    data = text.whole(blob, limits.DOCUMENT_BYTES)
    try:
        document = json_text.parse(data)
    except json_text.NotJsonError:
        if not _is_json_lines(data):
            raise
        json_lines.read(Blob(blob.path, len(data), iter([data])), reading)
        return
    file = MetricFile(blob.path, [], has_lines=False)
    if isinstance(document, list):
        file.blocks = _rows(document, blob.path, reading)
    elif not isinstance(document, dict):
        raise UnreadableError("it is neither a JSON object nor a list of rows")
    elif isinstance(document.get("log_history"), list):
        file.blocks = _rows(document["log_history"], blob.path, reading)
        file.reached_step = step_number(document.get("global_step") or 0)
        file.is_checkpoint = True
        planned = step_number(document.get("max_steps") or 0)
        file.planned_step = planned if planned > 0 else None
    elif any(key in document and not isinstance(document[key], dict) for key in STEP_COLUMNS):
        file.blocks = _rows([document], blob.path, reading)
    else:
        file.blocks = _series(document, blob.path, reading)
    reading.scan.metric_files.append(file)


def _is_json_lines(data: bytes) -> bool:
    with suppress(UnreadableError):
        return isinstance(json_text.parse(data.lstrip().partition(b"\n")[0]), dict)
    return False


def _rows(objects: list[Any], path: str, reading: Reading) -> list[Block]:
    rows = Rows()
    for place, row in enumerate(objects):
        try:
            rows.add_object(row, place)
        except UnreadableError as error:
            reading.skip(path, None, UnreadableError(f"in row {place + 1}, {error}"))
    return rows.blocks()


def _series(document: dict[str, Any], path: str, reading: Reading) -> list[Block]:
    """Metric to step to value; golden values have the steps one level down, under `values`."""
    if document and not any(isinstance(series, dict) for series in document.values()):
        raise UnreadableError("it holds no steps; if it is not a metric log, name the logs in [paths] metrics")
    blocks = []
    for name, series in document.items():
        if not isinstance(series, dict):
            continue
        points = series.get("values", series)
        try:
            if not isinstance(points, dict):
                raise UnreadableError("the values are not given by step")
            keys, values = numbers(points)
            steps = array("q", map(step_number, keys))
        except UnreadableError as error:
            reading.skip(path, None, UnreadableError(f"in {name!r}, {error}"))
            continue
        if steps:
            blocks.append(Block([name], steps.tobytes(), array("q", range(len(steps))).tobytes(), values.tobytes()))
    return blocks
