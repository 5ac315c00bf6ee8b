"""Fast paths over the three kinds of list that make up nearly all of an event log.

Each compares every byte that it passes over with bytes that the general parser has accepted.
Whatever does not fit is left to that parser, so the result is the same either way.
"""

from __future__ import annotations

import re
from bisect import bisect_left

import msgspec
from pyroaring import BitMap

_NONZERO, _STALE, _ADVANTAGES = b',"nonzero_witness_ids":[', b'],"stale_ids":[', b',"advantages":[['
_HEAD_BYTES = 2048
_DESCENTS = 4  # stale ids wrap round once; a list in no order is quicker to parse whole
_FIRST_ID = re.compile(rb"[0-9]{1,10},")
_FIRST_ITEM = re.compile(rb"\[([-+.\w]{1,40},)")
_decode_ids = msgspec.json.Decoder(list[int]).decode


class IdLists:
    """Reads lists of ids that differ little from the ones before them.

    A list is cut into pieces at multiples of a block size, so that the cuts do not move when ids
    come and go elsewhere. The last piece seen for each block is kept, text and value, and text that
    equals it is not parsed again.
    """

    def __init__(self, block_bits: int) -> None:
        self._bits = block_bits
        self._pieces: dict[int, tuple[bytes, BitMap]] = {}
        self._last = (memoryview(b""), BitMap())
        self._descents = 0

    def read(self, line: bytes, start: int, end: int) -> BitMap | None:
        """The ids in line[start:end], or None if that is not plain ids and commas."""
        text, ids = self._last
        if end - start == len(text) and line.startswith(text, start):
            return ids
        if start == end:
            return BitMap()
        found, place, self._descents = [], start, 0
        try:
            while first := _FIRST_ID.match(line, place, end):
                block = int(first[0][:-1]) >> self._bits
                piece = self._pieces.get(block)
                if piece is None or not line.startswith(piece[0], place, end):
                    piece = self._parse(line, place, end, block)
                    if piece is None:
                        return None
                found.append(piece[1])
                place += len(piece[0])
            if not line[place:end].isdigit():
                return None
            ids = BitMap.union(BitMap(_decode_ids(b"[%s]" % line[place:end])), BitMap(), *found)
        except (msgspec.DecodeError, OverflowError):
            return None
        ids.run_optimize()
        self._last = (memoryview(line)[start:end], ids)
        return ids

    def _parse(self, line: bytes, start: int, end: int, block: int) -> tuple[bytes, BitMap] | None:
        """The ids of one block from `start` on, each with its comma."""
        width = len(str((block + 1) << self._bits)) + 1
        text = line[start : line.rfind(b",", start, min(end, start + (width << self._bits))) + 1]
        values = _decode_ids(b"[%s]" % text[:-1])
        if values == sorted(values):
            count = bisect_left(values, (block + 1) << self._bits)
        elif self._descents < _DESCENTS:
            self._descents += 1
            count = next((i for i, value in enumerate(values) if value >> self._bits != block), len(values))
        else:
            return None
        if count < len(values):
            text = text[: len(text) - len(text.split(b",", count)[-1])]
        self._pieces[block] = piece = (text, BitMap(values[:count]))
        return piece


class Shortcuts:
    def __init__(self) -> None:
        self._nonzero = IdLists(block_bits=9)
        self._stale = IdLists(block_bits=11)

    def snapshot(self, line: bytes) -> tuple[bytes, BitMap, BitMap] | None:
        """A line that ends in the two id lists, as the JSON before them and their ids."""
        head = line.find(_NONZERO, 0, _HEAD_BYTES)
        if head < 0:
            return None
        start, end = head + len(_NONZERO), len(line) - (3 if line.endswith(b"\r") else 2)
        middle = line.find(b"]", start)
        if middle < 0 or not line.startswith(_STALE, middle, end) or not line.startswith(b"]}", end):
            return None
        if (nonzero := self._nonzero.read(line, start, middle)) is None:
            return None
        if (stale := self._stale.read(line, middle + len(_STALE), end)) is None:
            return None
        return line[:head] + _NONZERO + _STALE + b"]}", nonzero, stale


def without_repeats(line: bytes) -> bytes:
    """A line of advantages in which each list of one repeated value holds that value once."""
    head = line.find(_ADVANTAGES, 0, _HEAD_BYTES)
    if head < 0:
        return line
    view, kept, copied = memoryview(line), [], head
    place = head
    while (first := _FIRST_ITEM.search(line, place)) and (place := line.find(b"]", first.end())) >= 0:
        start, second = first.span(1)
        period = second - start
        if (place + 1 - start) % period == 0 and line.startswith(view[start : place - period], second):
            kept.append(view[copied : second - 1])
            copied = place
    tail = b"".join([*kept, view[copied:]])
    # With no strings but the two keys, no list that was shortened can have stood inside a string.
    plain = tail.count(b'"') == 4 and b'],"witness_ids":[' in tail
    return line[:head] + tail if plain else line
