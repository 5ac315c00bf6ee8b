"""What the dumps with a JSON record a line share."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Annotated, TypeVar

import msgspec
import numpy as np

from rlverdict.formats import json_text, text
from rlverdict.formats.reading import Reading
from rlverdict.formats.samples.sample import Array, Origin, Sample
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

T = TypeVar("T")
Number = Annotated[int, msgspec.Meta(gt=-(2**40), lt=2**40)]
Values = list[float | None]


def read(
    blob: Blob, reading: Reading, origin: Origin, shape: type[T], convert: Callable[[T], Iterable[Sample]]
) -> None:
    parse, add, number = json_text.parser(shape), reading.samples.add, 0
    for number, line in text.lines(blob):
        try:
            for sample in convert(parse(line)):
                sample.line = number
                add(origin, sample)
        except UnreadableError as error:
            reading.skip(blob.path, number, error)
    # prime-rl opens a file for each rank and kind of episode, whether or not it gets a record.
    if not number and origin.source in ("verl", "nemo_rl", "conversations"):
        raise UnreadableError("it is empty")


def column(values: Iterable[float | None] | None) -> Array | None:
    """Null becomes NaN."""
    return None if values is None else np.array(values, float)


def has_keys(head: bytes, *keys: str) -> bool:
    """Whether the first record has these keys, in a file that starts like JSON lines."""
    first = head.lstrip().partition(b"\n")[0]
    return first.startswith(b'{"') and all(f'"{key}"'.encode() in first for key in keys)
