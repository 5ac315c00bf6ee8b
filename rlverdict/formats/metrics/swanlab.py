"""SwanLab's run file, `run-<id>.swanlab`: a record for each value."""

from __future__ import annotations

from array import array
from dataclasses import replace
from typing import Any

from rlverdict.formats import json_text, text
from rlverdict.formats.metrics import record_log
from rlverdict.formats.metrics.protobuf import DAMAGE, double, fields_of, integer, messages, signed, string
from rlverdict.formats.metrics.rows import Rows, numbers, step_number
from rlverdict.formats.reading import Reading
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_HEADER = b":SWL\xd6\xe1\x02"
_OF_JSON = b":SWL\xd6\xe1\x01"  # up to SwanLab 0.7
_SCALAR = 13


def recognises(path: str, head: bytes) -> bool:
    return head.startswith(_HEADER[:-1])


def read(blob: Blob, reading: Reading) -> None:
    head, chunks = text.peek(blob.chunks, len(_HEADER))
    rows, header = reading.state(lambda: (Rows(), _OF_JSON if head.startswith(_OF_JSON) else _HEADER))
    try:
        for number, record in record_log.records(replace(blob, chunks=chunks), header):
            try:
                if header == _OF_JSON:
                    _add_json(rows, json_text.parse(record), number)
                    continue
                for scalar in messages(fields_of(record), _SCALAR):
                    if (name := string(scalar, 1)).startswith("__swanlab__"):
                        continue  # its own readings of the machine
                    # A protocol buffer leaves out a field that is 0.
                    value = next((double(value, 1) for value in messages(scalar, 5)), None) or 0.0
                    rows.add(step_number(signed(integer(scalar, 2))), number, (name,), array("d", [value]))
                    for time in messages(scalar, 4):
                        rows.clock.saw(integer(time, 1) + integer(time, 2) / 1e9)
            except (*DAMAGE, LookupError, TypeError, UnreadableError):
                reading.skip(blob.path, None, UnreadableError(f"record {number} is not one of SwanLab's"))
    finally:
        reading.scan.metric_files.append(reading.to_finish(rows).file(blob.path, has_lines=False))


def _add_json(rows: Rows, record: Any, number: int) -> None:
    if record["model_type"] == "Scalar" and not str((data := record["data"])["key"]).startswith("__swanlab__"):
        rows.add(step_number(data["step"]), number, *numbers({str(data["key"]): data["metric"]["data"]}))
