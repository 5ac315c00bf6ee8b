"""The few lines of a console log that may matter, found without looking at the others one by one."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import stringzilla

from rlverdict.formats import text
from rlverdict.store import Blob

# Searching for each in turn is several times as fast as one pattern.
SIGNS = (
    b"step",
    b"Step",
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


def lines_with_a_sign(blob: Blob, wants_the_next: Callable[[], bool]) -> Iterator[tuple[int, bytes, bool]]:
    """Each with its number, and whether it is ended. While `wants_the_next()`, also those without a sign."""
    number = blob.before + 1
    for block in text.blocks_of_lines(blob):
        counted = place = 0
        for start in (*_starts(block), len(block)):
            while (place := place if wants_the_next() else max(place, start)) <= start and place < len(block):
                end = block.find(b"\n", place)
                number, counted = number + stringzilla.count(block, b"\n", counted, place), place
                line, place = (block[place:end], end + 1) if end >= 0 else (block[place:], len(block))
                if line and not line.isspace():
                    yield number, line, end >= 0
        number += stringzilla.count(block, b"\n", counted)


def _starts(block: bytes) -> list[int]:
    starts = set()
    for sign in SIGNS:
        place = 0
        while (found := stringzilla.find(block, sign, place)) >= 0:
            starts.add(block.rfind(b"\n", 0, found) + 1)
            place = block.find(b"\n", found) + 1 or len(block)
    return sorted(starts)
