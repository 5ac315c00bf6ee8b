"""SkyRL's training batch: dumped_data/global_step_<N>_training_input.pkl, read without running it."""

from __future__ import annotations

import io
import re
from typing import Any

import numpy as np

from rlverdict.formats.reading import Reading
from rlverdict.formats.samples import torch_archive
from rlverdict.formats.samples.inert_pickle import Document, Inert
from rlverdict.formats.samples.sample import Array, Origin, Sample, Tokens, step_in
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_COLUMNS = ("loss_mask", "rollout_logprobs", "action_log_probs", "advantages")


def read(blob: Blob, reading: Reading) -> None:
    origin, step = Origin(blob.path, "skyrl_batch"), step_in(blob.path, r"step_(\d{1,12})_[^/]*$")
    with torch_archive.source(blob) as file, torch_archive.as_unreadable("SkyRL batch"):
        document = Document(file)
        state = document.root
        if isinstance(state, Inert):  # newer releases pickle a call that rebuilds the batch
            state = state.arguments[-1] if state.state is None else state.state
        stored = document.fields((document.fields(state) or {}).get("batch_dict")) or {}
        wanted = (*_COLUMNS, "sequences", "attention_mask", "response_mask")
        batch = {name: _tensor(document, stored[name]) for name in wanted if stored.get(name) is not None}
        if not {"sequences", "attention_mask", "loss_mask"} <= batch.keys():
            raise UnreadableError("it lacks sequences, attention_mask or loss_mask")
        if len({len(tensor) for tensor in batch.values()}) > 1 or any(t.ndim != 2 for t in batch.values()):
            raise UnreadableError("its tensors do not all have a row for each sample")
        for row in range(len(batch["sequences"])):
            reading.samples.add(origin, _sample({name: tensor[row] for name, tensor in batch.items()}, step))


def _sample(row: dict[str, Array], step: int | None) -> Sample:
    mask, engine, trainer, advantages = map(row.get, _COLUMNS)
    response = row.get("response_mask", row["attention_mask"][-len(row["loss_mask"]) :]) != 0
    ids, length = row["sequences"][row["attention_mask"] != 0], int(response.sum())
    start = max(len(ids) - length, 0)
    tokens = Tokens(mask, engine, trainer, advantages, attended=response)
    is_padding_row = not row["loss_mask"].any()
    return Sample(None, step, ids[:start], ids[start:], length=length, removed=is_padding_row, tokens=tokens)


def _tensor(document: Document, stored: Any) -> Array:
    fields = document.fields(stored) or {}
    data = document.plain(fields.get("data"))
    if fields.get("format") == "torch":
        inner = Document(io.BytesIO(data))
        return np.asarray(inner.numbers(inner.root, "tensor"))
    dtype = str(fields.get("dtype")).removeprefix("torch.")
    if not re.fullmatch(r"bool|(u?int|float)\d\d?", dtype):
        raise UnreadableError("a tensor is not of real numbers")
    shape = fields["shape"].arguments[0] if isinstance(fields["shape"], Inert) else fields["shape"]  # a torch.Size
    if 0 in shape[1:]:
        raise UnreadableError("a tensor has no tokens")
    return np.frombuffer(data, dtype).reshape(shape)
