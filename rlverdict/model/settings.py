"""A nested configuration as flat, short values, with only what may be published."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import numbers
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from enum import Enum
from itertools import islice

from rlverdict.model.harmless import is_a_plain_key, is_harmless
from rlverdict.model.secrets import HIDDEN

Value = str | int | float | bool | None
MOST = 3000
_DEPTH, _WIDTH, _ITEMS = 12, 200, 64


def flattened(settings: Mapping[object, object]) -> dict[str, Value]:
    return screened(dict(islice(_leaves(settings, "", 0), MOST)))


def screened(settings: Mapping[str, Value]) -> dict[str, Value]:
    return {key: shown(key, value) for key, value in settings.items() if is_a_plain_key(key)}


def shown(key: str, value: Value) -> Value:
    return value if len(str(value)) <= _WIDTH and is_harmless(key, value) else HIDDEN


def hidden_digests(settings: Mapping[object, object]) -> dict[str, int]:
    """To tell whether what is hidden has changed. A guess could be tested against one, so none is ever published."""
    leaves = islice(_leaves(settings, "", 0), MOST)
    return {key: zlib.crc32(ascii(value).encode()) for key, value in leaves if shown(key, value) != value}


def _leaves(value: object, key: str, depth: int) -> Iterator[tuple[str, Value]]:
    if isinstance(value, argparse.Namespace) or (dataclasses.is_dataclass(value) and hasattr(value, "__dict__")):
        value = vars(value)
    if isinstance(value, Mapping) and value and depth < _DEPTH:
        for name, inner in _by_name(value).items():
            yield from _leaves(inner, f"{key}.{name}" if key else str(name), depth + 1)
    elif isinstance(value, list | tuple) and not all(map(_is_scalar, value[:_ITEMS])) and depth < _DEPTH:
        yield from _leaves(dict(enumerate(value[:_ITEMS])), key, depth + 1)
    elif isinstance(value, list | tuple):
        yield key, json.dumps([_scalar(each) for each in value[:MOST]], ensure_ascii=False)
    else:
        yield key, _scalar(value)


def _by_name(entry: Mapping[object, object]) -> Mapping[object, object]:
    """A list of environment variables has each one's name beside its value."""
    label = next((label for label in ("name", "key") if isinstance(entry.get(label), str)), None)
    if label is None or "value" not in entry:
        return entry
    return {entry[label] if name == "value" else name: inner for name, inner in entry.items() if name != label}


def _is_scalar(value: object) -> bool:
    return not isinstance(value, Mapping | list | tuple)


def _scalar(value: object) -> Value:
    if isinstance(value, Enum):
        return _scalar(value.value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value) if abs(int(value)) < 2**63 else "a very large number"
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else str(float(value))
    # The text of any other object may hold its address, or anything.
    return str(value) if isinstance(value, str | os.PathLike) or type(value).__name__ == "dtype" else None


def line_of(key: str, text: str) -> int | None:
    """Each part of a key comes after the one before, and is the least indented of its name there."""
    place = 0
    for part in key.split("."):
        found = list(islice(re.compile(rf"(?<![\w.-]){re.escape(part)}['\"]?(:| \.\.\.|=)").finditer(text, place), 8))
        if not found:
            return None
        place = min(found, key=lambda match: match.start() - text.rfind("\n", 0, match.start())).start()
    return text.count("\n", 0, place) + 1
