"""A nested configuration as flat, short values, without anything that looks like a secret."""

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

from rlverdict.model import secrets
from rlverdict.model.text import printable, shorten

Value = str | int | float | bool | None
MOST = 3000
HIDDEN = "(hidden)"
_DEPTH, _WIDTH, _ITEMS = 12, 200, 64
_NAME = re.compile(r"[\w.-]{1,80}")


def flattened(settings: Mapping[object, object], prefix: str = "") -> dict[str, Value]:
    return {
        shorten(printable(key), _WIDTH): HIDDEN if secrets.is_secret(key, value) else _short(value)
        for key, value in islice(_leaves(settings, prefix, 0), MOST)
        if not secrets.holds_a_secret(key)
    }


def _leaves(value: object, key: str, depth: int) -> Iterator[tuple[str, Value]]:
    if isinstance(value, argparse.Namespace) or (dataclasses.is_dataclass(value) and hasattr(value, "__dict__")):
        value = vars(value)
    if isinstance(value, Mapping) and value and depth < _DEPTH:
        for name, inner in _by_name(value).items():
            yield from _leaves(inner, f"{key}.{name}" if key else str(name), depth + 1)
    elif isinstance(value, list | tuple) and not all(map(_is_scalar, value[:_ITEMS])) and depth < _DEPTH:
        yield from _leaves(dict(enumerate(value[:_ITEMS])), key, depth + 1)
    elif isinstance(value, list | tuple):
        items = [_scalar(each) for each in value[:MOST]]
        names = (each for each in items[:-1] if isinstance(each, str) and _NAME.fullmatch(each))
        yield key, HIDDEN if any(map(secrets.names_a_secret, names)) else json.dumps(items, ensure_ascii=False)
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


def _short(value: Value) -> Value:
    """With a checksum of what is cut off, so that a change there still shows."""
    if not isinstance(value, str):
        return value
    if len(text := printable(value)) <= _WIDTH:
        return text
    return f"{shorten(text, _WIDTH - 10)} #{zlib.crc32(text.encode()):08x}"
