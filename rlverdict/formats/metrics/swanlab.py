"""SwanLab's run file, `run-<id>.swanlab`: a record for each value."""

from __future__ import annotations

from array import array

from rlverdict.formats.metrics import record_log
from rlverdict.formats.metrics.protobuf import DAMAGE, double, fields_of, integer, messages, signed, string
from rlverdict.formats.metrics.rows import Rows, step_number
from rlverdict.formats.reading import Reading
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_HEADER = b":SWL\xd6\xe1\x02"
_SCALAR = 13


def recognises(path: str, head: bytes) -> bool:
    return head.startswith(_HEADER[:-1])


def read(blob: Blob, reading: Reading) -> None:
    rows = reading.state(Rows)
    try:
        for number, record in record_log.records(blob, _HEADER):
            try:
                for scalar in messages(fields_of(record), _SCALAR):
                    if (name := string(scalar, 1)).startswith("__swanlab__"):
                        continue  # its own readings of the machine
                    # A protocol buffer leaves out a field that is 0.
                    value = next((double(value, 1) for value in messages(scalar, 5)), None) or 0.0
                    rows.add(step_number(signed(integer(scalar, 2))), number, (name,), array("d", [value]))
                    for time in messages(scalar, 4):
                        rows.clock.saw(integer(time, 1) + integer(time, 2) / 1e9)
            except (*DAMAGE, UnreadableError):
                reading.skip(blob.path, None, UnreadableError(f"record {number} is not one of SwanLab's"))
    finally:
        reading.scan.metric_files.append(reading.to_finish(rows).file(blob.path, has_lines=False))
