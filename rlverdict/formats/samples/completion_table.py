"""Tables of completions with a column for each reward function: TRL's Parquet files, and W&B's tables."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

from rlverdict.formats import json_text, text
from rlverdict.formats.reading import Reading
from rlverdict.formats.samples import parquet
from rlverdict.formats.samples.sample import Origin, Sample, as_text, integer, is_evaluation, score, step_in
from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_PROMPTS = ("prompt", "prompts")
_COMPLETIONS = ("completion", "completions", "response")
_ADVANTAGES = ("advantage", "advantages")
_NO_REWARDS = {"step", "gen_step", "epoch", "entropy", "length", "id", "index", *_ADVANTAGES}


def read(blob: Blob, reading: Reading) -> None:
    name = blob.path.rpartition("/")[2]
    if ".json" not in name:
        table = parquet.table(blob)
        if not _add(reading, Origin(blob.path, "trl"), step_in(name), table.columns, table.rows()):
            raise UnreadableError("it has no columns of prompts and completions")
        return
    document = json_text.parse(text.whole(blob, limits.DOCUMENT_BYTES))
    columns, rows = (document.get("columns"), document.get("data")) if isinstance(document, dict) else (None, None)
    if not isinstance(columns, list) or not isinstance(rows, list):
        raise UnreadableError("it has no columns and data")
    origin = Origin(blob.path, "wandb_table", is_evaluation(blob.path.rpartition("media/table/")[2]))
    if not _add(reading, origin, step_in(name, r"_(\d{1,12})_[0-9a-f]+\.table"), list(map(str, columns)), rows):
        reading.forget(blob.path)  # a table of something else


def _add(reading: Reading, origin: Origin, step: int | None, columns: list[str], rows: Sequence[Any]) -> bool:
    prompt, completion, advantage = (_first(names, columns) for names in (_PROMPTS, _COMPLETIONS, _ADVANTAGES))
    if prompt is None or completion is None:
        return False
    for row in rows:
        with reading.record(origin.path, None):
            if not isinstance(row, list | tuple) or len(row) != len(columns):
                raise UnreadableError("a row does not have a value for each column")
            values = dict(zip(columns, row, strict=True))
            parts = {n: score(v) for n, v in values.items() if type(v) in (int, float) and n not in _NO_REWARDS}
            sample = Sample(
                step=_step(values.get("step"), step),
                prompt=as_text(values[prompt]),
                completion=as_text(values[completion]),
                advantage=score(values[advantage]) if advantage else None,
                parts=parts,
                removed=bool(parts) and all(map(math.isnan, parts.values())),  # no function scored it
            )
            reading.samples.add(origin, sample)
    return True


def _first(names: Iterable[str], columns: list[str]) -> str | None:
    return next((name for name in names if name in columns), None)


def _step(value: object, named: int | None) -> int | None:
    step = integer(int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 13 else value)
    return named if step is None else step
