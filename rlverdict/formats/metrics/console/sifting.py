"""The few lines of a console log that may matter, found without looking at the others one by one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Protocol

import stringzilla

# Searching for each in turn is several times as fast as one pattern.
SIGNS = (
    b"tep",
    b"STEP",
    b"iter",
    b"Iter",
    b"{'",
    b'{"',
    b"%|",
    "•".encode(),
    "│".encode(),
    b"=== Epoch",
    b"num_rollout",
)


class Listener(Protocol):
    @property
    def signs(self) -> Sequence[bytes]: ...

    @property
    def is_waiting(self) -> bool:
        """For the next line, with a sign or without."""


def lines_with_a_sign(block: bytes, number: int, listener: Listener) -> Iterator[tuple[int, bytes, bool]]:
    """Each with its number, and whether it is ended. `number` is that of the block's first line."""
    counted = place = 0
    for start in (*_starts(block, listener.signs), len(block)):
        while (place := place if listener.is_waiting else max(place, start)) <= start and place < len(block):
            end = block.find(b"\n", place)
            number, counted = number + stringzilla.count(block, b"\n", counted, place), place
            line, place = (block[place:end], end + 1) if end >= 0 else (block[place:], len(block))
            if line and not line.isspace():
                yield number, line, end >= 0


def _starts(block: bytes, signs: Sequence[bytes]) -> list[int]:
    starts = set()
    for sign in signs:
        place = 0
        while (found := stringzilla.find(block, sign, place)) >= 0:
            starts.add(block.rfind(b"\n", 0, found) + 1)
            place = block.find(b"\n", found) + 1 or len(block)
    return sorted(starts)
