"""W&B's run file, `run-<id>.wandb`: the history rows among its records."""

from __future__ import annotations

from typing import Any

from rlverdict.errors import UnreadableError
from rlverdict.formats import json_text
from rlverdict.formats.config import tracked
from rlverdict.formats.metrics import record_log
from rlverdict.formats.metrics.json_rows import JsonRows
from rlverdict.formats.metrics.protobuf import (
    DAMAGE,
    Fields,
    as_bytes,
    double,
    fields_of,
    integer,
    messages,
    signed,
    string,
)
from rlverdict.formats.reading import Reading
from rlverdict.store import Blob

_HEADER = b":W&B\xe1\xbe\x00"
_HISTORY = 2


def recognises(path: str, head: bytes) -> bool:
    return head.startswith(_HEADER[:-1])


def read(blob: Blob, reading: Reading) -> None:
    rows = reading.state(JsonRows)
    try:
        for number, record in record_log.records(blob, _HEADER):
            try:
                if _HISTORY not in (fields := fields_of(record)):
                    reading.add_settings(blob.path, "W&B", tracked.of_wandb_record(fields))
                for history in messages(fields, _HISTORY):
                    rows.add_object(_row(history), number)
            except (*DAMAGE, UnreadableError):
                reading.skip(blob.path, None, UnreadableError(f"record {number} is not a row of W&B's history"))
    finally:
        reading.add_rows(rows, blob.path, has_lines=False)


def _row(history: Fields) -> dict[str, Any]:
    row: dict[str, Any] = {"_step": next((signed(integer(step, 1)) for step in messages(history, 2)), 0)}
    items = [(_name(item), item) for item in messages(history, 1)]
    # A table or a histogram comes as the parts of one object, of which `_type` is one.
    objects = tuple(name.removesuffix("_type") for name, _ in items if name.endswith("/_type"))
    return row | {name: _value(item) for name, item in items if not name.startswith(objects)}


def _name(item: Fields) -> str:
    return "/".join(as_bytes(part).decode(errors="replace") for part in item.get(2, [])) or string(item, 1)


def _value(item: Fields) -> Any:
    if 16 in item:
        return json_text.parse(as_bytes(item[16][-1]))
    return signed(integer(item, 5)) if 5 in item else double(item, 6)
