"""verl's rollout and validation dumps: <any folder>/<step>.jsonl."""

from __future__ import annotations

from typing import Any

import msgspec

from rlverdict.formats.reading import Reading
from rlverdict.formats.samples import record_lines
from rlverdict.formats.samples.record_lines import Number
from rlverdict.formats.samples.sample import Origin, Sample, is_evaluation, score, step_in
from rlverdict.store import Blob


class _Record(msgspec.Struct, gc=False):
    input: str
    output: str
    score: Any
    gts: Any = None
    step: Number | None = None
    uid: str | int | None = None


def recognises(path: str, head: bytes) -> bool:
    """Data sets have an input and an output too. The fields after a long output can lie beyond the head."""
    is_cut = b"\n" not in head.strip() and not head.rstrip().endswith(b"}")
    if is_cut and step_in(path, r"(?:^|/)(\d{1,12})\.jsonl") is not None:
        return head.lstrip().startswith(b'{"input"')
    return record_lines.has_keys(head, "input", "output", "score", "step")


def read(blob: Blob, reading: Reading) -> None:
    named = step_in(blob.path)

    def convert(record: _Record) -> tuple[Sample]:
        step, label = named if record.step is None else record.step, None if record.gts is None else str(record.gts)
        # Without a uid, only the prompt shows the group: batches are reordered to balance the ranks.
        group = f"{record.input}{label}" if record.uid is None else str(record.uid).rsplit("_", 2)[0]
        return (Sample(None, step, record.input, record.output, score(record.score), group, label),)

    record_lines.read(blob, reading, Origin(blob.path, "verl", is_evaluation(blob.path)), _Record, convert)
