"""What prime-rl's trainer exports: token_exports/step_<N>/rank_<r>.jsonl, a sequence a line."""

from __future__ import annotations

import msgspec
import numpy as np

from rlverdict.formats.reading import Reading
from rlverdict.formats.samples import record_lines
from rlverdict.formats.samples.record_lines import Number, Values, column
from rlverdict.formats.samples.sample import Origin, Sample, Tokens, step_in
from rlverdict.store import Blob


class _Sequence(msgspec.Struct):
    token_ids: list[Number]
    loss_mask: list[bool | Number]
    step: Number | None = None
    advantages: Values | None = None
    inference_logprobs: Values | None = None
    trainer_logprobs: Values | None = None
    rl_weights: Values | None = None
    ref_kl_weights: Values | None = None

    @property
    def is_a_teachers(self) -> bool:
        """In distillation another model generated it, so its probabilities are not the engine's."""
        return bool(self.rl_weights) and set(self.rl_weights or ()) == {0} and not any(self.ref_kl_weights or ())


def read(blob: Blob, reading: Reading) -> None:
    named = step_in(blob.path, r"step_(\d{1,12})/")

    def convert(sequence: _Sequence) -> list[Sample]:
        ids, mask = np.array(sequence.token_ids, np.int64), np.array(sequence.loss_mask, bool)
        start = int(mask.argmax()) if len(mask) else 0
        columns = map(column, (sequence.inference_logprobs, sequence.trainer_logprobs, sequence.advantages))
        engine, trainer, advantages = columns
        tokens = Tokens(
            mask, None if sequence.is_a_teachers else engine, trainer, advantages, length=len(ids), with_prompt=True
        )
        step = named if sequence.step is None else sequence.step
        return [Sample(None, step, ids[:start], ids[start:], length=int(mask.sum()), tokens=tokens)]

    record_lines.read(blob, reading, Origin(blob.path, "token_exports"), _Sequence, convert)
