"""SkyRL's evaluations: dumped_evals/global_step_<N>_evals/<source>.jsonl."""

from __future__ import annotations

from typing import Any

import msgspec

from rlverdict.formats.reading import Reading
from rlverdict.formats.samples import record_lines
from rlverdict.formats.samples.sample import Origin, Sample, as_text, score, step_in
from rlverdict.store import Blob


class _Record(msgspec.Struct):
    input_prompt: Any
    output_response: str
    score: Any
    stop_reason: str | None = None


def read(blob: Blob, reading: Reading) -> None:
    if blob.path.rpartition("/")[2].startswith("aggregated_results."):
        reading.forget(blob.path)
        return
    step = step_in(blob.path, r"step_(\d{1,12})_")

    def convert(record: _Record) -> list[Sample]:
        reward = (
            sum(map(score, record.score), 0.0) if isinstance(record.score, list) else score(record.score)
        )  # by token
        truncated = None if record.stop_reason is None else record.stop_reason != "stop"
        return [Sample(None, step, as_text(record.input_prompt), record.output_response, reward, truncated=truncated)]

    record_lines.read(blob, reading, Origin(blob.path, "skyrl_evaluation", True), _Record, convert)
