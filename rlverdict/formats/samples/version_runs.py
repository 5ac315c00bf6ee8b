"""From padded tensors to each sample's runs of versions, with array operations only.

One pass finds the places where the masks or the version change. Everything else is computed on
those few places, so the cost is little more than that of reading the tensors.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rlverdict.formats.samples.sample import Array

_TOKENS_AT_ONCE = 1 << 18  # keeps the temporaries in the processor's cache


class Runs(NamedTuple):
    """A list for each row of the batch."""

    stretches: list[list[int]]  # lengths, alternately not generated and generated; the first may be 0
    versions: list[list[int]]
    counts: list[list[int]]


def version_runs(attention_mask: Array, loss_mask: Array, versions: Array | None) -> Runs:
    rows, width = attention_mask.shape
    if not rows or not width:
        return Runs([[0] for _ in range(rows)], [[] for _ in range(rows)], [[] for _ in range(rows)])
    tensors = [attention_mask, loss_mask] if versions is None else [attention_mask, loss_mask, versions]
    starts = _changes([tensor.reshape(-1) for tensor in tensors], width)
    lengths = np.diff(starts, append=rows * width)
    attended = attention_mask.reshape(-1)[starts] != 0
    starts, lengths = starts[attended], lengths[attended]
    row, generated = starts // width, loss_mask.reshape(-1)[starts] == 1
    kinds, stretches = _merged(row, generated, lengths, rows)
    for own_kinds, own in zip(kinds, stretches, strict=True):
        if not own_kinds or own_kinds[0]:
            own.insert(0, 0)
    values = np.zeros(len(starts), np.int64) if versions is None else versions.reshape(-1)[starts]
    return Runs(stretches, *_merged(row[generated], values[generated].astype(np.int64), lengths[generated], rows))


def _changes(tensors: list[Array], width: int) -> Array:
    """The flat places at which a row starts or any of the tensors changes."""
    found, size = [], max(1, _TOKENS_AT_ONCE // width) * width
    for start in range(0, len(tensors[0]), size):
        parts = [tensor[start : start + size] for tensor in tensors]
        changed = np.zeros(len(parts[0]), bool)
        for part in parts:
            changed[1:] |= part[1:] != part[:-1]
        changed[::width] = True
        found.append(np.flatnonzero(changed) + start)
    return np.concatenate(found)


def _merged(row: Array, values: Array, lengths: Array, rows: int) -> tuple[list[list[int]], list[list[int]]]:
    """Join neighbours of one row that have one value, and give each row its values and lengths."""
    new = np.ones(len(row), bool)
    new[1:] = (row[1:] != row[:-1]) | (values[1:] != values[:-1])
    firsts = np.flatnonzero(new)
    totals = np.add.reduceat(lengths, firsts).tolist() if len(firsts) else []
    kept, bounds = values[firsts].tolist(), np.searchsorted(row[firsts], np.arange(rows + 1)).tolist()
    return [kept[a:b] for a, b in pairwise(bounds)], [totals[a:b] for a, b in pairwise(bounds)]
