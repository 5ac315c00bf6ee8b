"""JSON lines with a row a step, as most trainers can write; or with a line a metric, as miles' CI keeps them."""

from __future__ import annotations

import re
from typing import Any

from rlverdict.formats import json_text, text
from rlverdict.formats.metrics import signs
from rlverdict.formats.metrics.json_rows import JsonRows
from rlverdict.formats.metrics.rows import numbers, step_number
from rlverdict.formats.reading import Reading
from rlverdict.model import layout
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_TWO_LINES = re.compile(rb"\s*\{[^\n]*\}\s*\n\s*\{")


def recognises(path: str, head: bytes) -> bool:
    is_one_line = path.endswith(".jsonl") and not head.lstrip().startswith(b"[")
    if layout.is_a_log(path) and not all(line.startswith(b"{") for line in head.splitlines() if line.strip()):
        return False
    return bool(_TWO_LINES.match(head) or is_one_line) and signs.is_json_of_metrics(path, head)


def read(blob: Blob, reading: Reading) -> None:
    rows = reading.state(JsonRows)
    try:
        for number, line in text.lines(blob):
            if number == 1 and line.lstrip().startswith(b"["):
                raise UnreadableError("it is one JSON array, not a row a line; name it metrics.json", number)
            with reading.record(blob.path, number):
                row = json_text.parse(line)
                if isinstance(row, dict) and isinstance(row.get("series"), list) and isinstance(row.get("metric"), str):
                    _add_series(rows, row["metric"], row["series"], number)
                else:
                    rows.add_object(row, number)
    finally:
        reading.add_rows(rows, blob.path)


def _add_series(rows: JsonRows, name: str, series: list[Any], line: int) -> None:
    for place, point in enumerate(series):
        if not isinstance(point, list) or len(point) != 2:
            raise UnreadableError("a point of the series is not a step and a value")
        rows.add(place if point[0] is None else step_number(point[0]), line, *numbers({name: point[1]}))
