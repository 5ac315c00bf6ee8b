"""MLflow's file store: `<run>/metrics/<name>`, with a line of time, value and step for each point."""

from __future__ import annotations

import re
from array import array

from rlverdict.formats import text
from rlverdict.formats.metrics.rows import Rows
from rlverdict.formats.reading import Reading
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_PATH = re.compile(r"((?:.*/)?[0-9a-f]{32}/|(?:.*?/)??)metrics/(.+)", re.DOTALL)
_POINT = re.compile(
    rb"\s*(\d{1,15}) ([-+]?(?:nan|inf|\d+(?:\.\d*)?(?:e[-+]?\d+)?)) (-?\d{1,18})(?: .*)?\s*", re.IGNORECASE
)


def recognises(path: str, head: bytes) -> bool:
    point = _POINT.fullmatch(head.partition(b"\n")[0])
    return bool(_PATH.fullmatch(path)) and point is not None and len(point[1]) >= 12


def read(blob: Blob, reading: Reading) -> None:
    run, name = match.groups() if (match := _PATH.fullmatch(blob.path)) else ("", blob.path)
    rows = Rows()
    try:
        for number, line in text.lines(blob):
            if point := _POINT.fullmatch(line):
                rows.add(int(point[3]), number, (name,), array("d", [float(point[2])]))
                rows.clock.saw(int(point[1]) / 1000)
            else:
                reading.skip(blob.path, number, UnreadableError("it is not a time, a value and a step"))
    finally:
        file = rows.file(blob.path)
        file.run = run or "."
        reading.scan.metric_files.append(file)
