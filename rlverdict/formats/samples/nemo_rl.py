"""NeMo-RL's train_data_step<N>.jsonl and val_data_step<N>.jsonl. Each value is a batch of one."""

from __future__ import annotations

from typing import Any, TypeVar

import msgspec
import numpy as np

from rlverdict.formats.reading import Reading
from rlverdict.formats.samples import record_lines
from rlverdict.formats.samples.record_lines import Number, Values, column
from rlverdict.formats.samples.sample import Array, Origin, Sample, Tokens, as_text, is_evaluation, score, step_in
from rlverdict.store import Blob

T = TypeVar("T")


class _Record(msgspec.Struct):
    rewards: list[Any]
    content: list[Any] = []
    filtered_rewards: list[Any] = []
    input_lengths: list[Number] = []
    token_ids: list[list[Number]] = []
    token_loss_mask: list[Values] = []
    sample_loss_mask: Values = []
    advantages: list[Values] = []
    generation_logprobs: list[Values] = []
    prev_logprobs: list[Values] = []


def recognises(path: str, head: bytes) -> bool:
    return record_lines.has_keys(head, "content", "rewards", "input_lengths")


def read(blob: Blob, reading: Reading) -> None:
    origin = Origin(blob.path, "nemo_rl", is_evaluation(blob.path.rpartition("/")[2]))
    step = step_in(blob.path)
    record_lines.read(blob, reading, origin, _Record, lambda record: [_sample(record, step)])


def _sample(record: _Record, step: int | None) -> Sample:
    ids, length = _only(record.token_ids), _only(record.input_lengths)
    tokens = Tokens(
        column(_only(record.token_loss_mask)),
        column(_only(record.generation_logprobs)),
        column(_only(record.prev_logprobs)),
        column(_only(record.advantages)),
        attended=None if ids is None or length is None else np.arange(len(ids)) < length,
        with_prompt=True,
    )
    mask = np.zeros(0, bool) if tokens.mask is None else tokens.mask != 0
    # A mask that runs on into the padding says nothing of the messages.
    trained = mask[:0] if length is not None and mask[length:].any() else mask[:length]
    prompt, completion = _split(_only(record.content), trained)
    return Sample(
        step=step,
        prompt=prompt,
        completion=completion,
        reward=score(_only(record.filtered_rewards or record.rewards)),
        group=str(ids[: int(trained.argmax())]) if ids and trained.any() and not trained[0] else None,
        length=int(trained.sum()) if len(trained) else None,
        removed=_only(record.sample_loss_mask) == 0,
        tokens=tokens,
    )


def _split(content: object, trained: Array) -> tuple[str | None, str | None]:
    """Messages have no roles. The mask tells how many are the model's, and whether the last one is."""
    if not isinstance(content, list) or len(content) < 2:
        return None, None
    turns = int(np.count_nonzero(np.diff(trained, prepend=False) & trained))
    last = len(content) - (1 if not turns or trained[-1] else 2)
    first = max(last - 2 * (turns - 1), 1) if turns else 1
    return as_text(content[:first]), as_text(content[first::2])


def _only(batch: list[T]) -> T | None:
    return batch[0] if batch else None
