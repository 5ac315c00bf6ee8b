"""JSON lines with a row a step: verl's file logger, W&B history, and plain logs."""

from __future__ import annotations

from rlverdict.errors import UnreadableError
from rlverdict.evidence.scan import MetricFile
from rlverdict.formats import json_text, text
from rlverdict.formats.metrics.rows import Rows
from rlverdict.formats.reading import Reading
from rlverdict.store import Blob


def read(blob: Blob, reading: Reading) -> None:
    rows = Rows()
    try:
        for number, line in text.lines(blob):
            if number == 1 and line.lstrip().startswith(b"["):
                raise UnreadableError("it is one JSON array, not a row a line; name it metrics.json", number)
            with reading.record(blob.path, number):
                rows.add_object(json_text.parse(line), number)
    finally:
        reading.scan.metric_files.append(MetricFile(blob.path, rows.blocks()))
