"""What the trainer of miles or slime was given and computed: train_data/*.pt, and miles' policy_loss_debug/*.pt."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rlverdict.formats.reading import Reading
from rlverdict.formats.samples import torch_archive
from rlverdict.formats.samples.inert_pickle import Document
from rlverdict.formats.samples.sample import Array, Origin, Sample, Tokens, integer, score
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_SLICED = ("rollout_log_probs", "log_probs", "advantages")  # under context parallelism, each rank has a part
Fields = dict[str, Any]


def read(blob: Blob, reading: Reading) -> None:
    with torch_archive.source(blob) as file, torch_archive.as_unreadable("file of training data"):
        document = Document(file)
        content = document.fields(document.root) or {}
        if "rank" not in content or not {"samples", "rollout_data"} & content.keys():
            reading.forget(blob.path)  # a data set, in a folder of the same name
            return
        origin = Origin(blob.path, "loss_calls" if "call" in content else "train_data")
        step = integer(document.plain(content.get("rollout_id")))
        for place, fields in enumerate(
            _rows(document, content) if "samples" in content else _columns(document, content)
        ):
            with reading.record(blob.path, None), torch_archive.as_unreadable(f"sample at place {place}"):
                reading.samples.add(origin, _sample(document, fields, step))


def _rows(document: Document, content: Fields) -> Iterator[Fields]:
    rewards = document.plain(content.get("raw_reward")) or []
    for sample in content["samples"]:
        if (fields := document.fields(sample)) is None:
            raise UnreadableError("a sample is not a dict")
        place = integer(document.plain(fields.get("rollout_position")))
        yield {"raw_reward": rewards[place], **fields} if place is not None and 0 <= place < len(rewards) else fields


def _columns(document: Document, content: Fields) -> Iterator[Fields]:
    stored = document.fields(content["rollout_data"]) or {}
    names = {"sample_indices": "sample_index", "response_lengths": "response_length"}
    wanted = (*names, "tokens", "loss_masks", "truncated", *(_SLICED if content.get("cp_size", 1) == 1 else ()))
    columns = {names.get(name, name): document.plain(stored[name]) for name in wanted if stored.get(name) is not None}
    if len({len(column) for column in columns.values()}) != 1:
        raise UnreadableError("its columns do not all have a value for each sample")
    # `raw_reward` is left out: it is of the whole rollout, and not of this rank's samples.
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _sample(document: Document, fields: Fields, step: int | None) -> Sample:
    def column(*names: str) -> Array | None:
        name = next((name for name in names if fields.get(name) is not None), names[0])
        values = document.numbers(fields.get(name), name)
        return None if values is None else values.ravel()

    mask, ids = column("loss_masks", "local_loss_mask"), column("tokens")
    # A loss call's columns are this rank's slice, so only the others have the response's length.
    length = integer(document.plain(fields.get("response_length"))) if "local_loss_mask" not in fields else None
    trainer = column("log_probs", "train_log_probs")
    reward, truncated = (document.plain(fields.get(name)) for name in ("raw_reward", "truncated"))
    sample = Sample(
        step=step,
        number=integer(document.plain(fields.get("sample_index"))),
        reward=score(reward) if isinstance(reward, int | float) else None,
        length=len(mask) if length is None and mask is not None else length,
        truncated=None if truncated is None else bool(truncated),
        tokens=Tokens(mask, column("rollout_log_probs"), trainer, column("advantages"), length=length),
    )
    if ids is not None and sample.length:
        sample.prompt, sample.completion = ids[: -sample.length].copy(), ids[-sample.length :].copy()
    return sample
