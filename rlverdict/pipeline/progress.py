"""How many bytes have been read, for a progress display. Forked readers share the counters."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator

_SLOTS = 64
_counters = memoryview(mmap.mmap(-1, 8 * (_SLOTS + 1))).cast("q")


def expect(size: int) -> None:
    _counters[_SLOTS] += size


def counting(chunks: Iterator[bytes]) -> Iterator[bytes]:
    slot = os.getpid() % _SLOTS
    for chunk in chunks:
        _counters[slot] += len(chunk)
        yield chunk


def so_far() -> tuple[int, int]:
    """Bytes read, and bytes to read in all."""
    return sum(_counters[:_SLOTS]), _counters[_SLOTS]
