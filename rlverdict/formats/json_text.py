"""JSON as trainers write it: with NaN and Infinity, and sometimes cut off."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
import numpy as np

from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError
from rlverdict.model.secrets import echoed

T = TypeVar("T")

_decode = msgspec.json.Decoder().decode
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+(?:"|\Z)', re.DOTALL)
_DEPTHS = bytes(1 if byte in b"[{" else 255 for byte in range(256))
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in b"[]{}")
_NEITHER_BRACE_NOR_BREAK = bytes(byte for byte in range(256) if byte not in b"{\n")
_UNFINISHED_TOKEN = re.compile(r"[-+.\w\\]{0,12}")


class NotJsonError(UnreadableError):
    def __init__(self, cause: str, line: int | None = None, cut_off: bool = False) -> None:
        super().__init__(cause, line)
        self.cut_off = cut_off


def parse(text: bytes) -> Any:
    _check_nesting(text)
    try:
        return _decode(text)
    except (msgspec.DecodeError, UnicodeError):
        return _parse_leniently(text.removeprefix(codecs.BOM_UTF8).rstrip())


def lines_of_objects(text: bytes, document: object) -> dict[int, int]:
    """The line on which each object of a parsed document starts, by its id. Empty if a repeated key has lost some."""
    bare = np.frombuffer(_STRING.sub(b"", text).translate(None, _NEITHER_BRACE_NOR_BREAK), np.uint8)
    lines = (np.cumsum(bare == ord("\n")) + 1)[bare == ord("{")].tolist()
    found, waiting = [], [document]
    while waiting:
        if isinstance(value := waiting.pop(), dict):
            found.append(id(value))
            value = list(value.values())
        if isinstance(value, list):
            waiting += [each for each in reversed(value) if isinstance(each, dict | list)]
    return dict(zip(found, lines, strict=True)) if len(found) == len(lines) else {}


def typed(value: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(value, shape, str_keys=True)
    except msgspec.ValidationError as error:
        raise UnreadableError(echoed(f"a field is wrong: {error}")) from None


def parser(shape: type[T]) -> Callable[[bytes], T]:
    """Straight to `shape` where the text is strict JSON, which skips the fields that it does not have."""
    decode = msgspec.json.Decoder(shape).decode

    def parse_typed(text: bytes) -> T:
        try:
            return decode(text)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return typed(parse(text), shape)

    return parse_typed


def _check_nesting(text: bytes) -> None:
    if len(text.translate(None, _NOT_BRACKETS)) <= limits.NESTING:
        return
    brackets = np.frombuffer(_STRING.sub(b"", text).translate(_DEPTHS, _NOT_BRACKETS), np.int8)
    depth = 0
    for start in range(0, len(brackets), limits.MIB):
        depths = depth + np.cumsum(brackets[start : start + limits.MIB])
        if depths.max() > limits.NESTING:
            raise UnreadableError(f"it is nested deeper than the limit of {limits.NESTING} levels")
        depth = int(depths[-1])


def _parse_leniently(text: bytes) -> Any:
    try:
        source = codecs.getincrementaldecoder("utf-8")().decode(text)  # a crash can cut a character too
        value = json.loads(source)
        if "\\ud" in source.lower():  # a lone surrogate could not be written out again
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except UnicodeDecodeError as error:
        raise NotJsonError("it is not UTF-8 text", text.count(b"\n", 0, error.start) + 1) from None
    except json.JSONDecodeError as error:
        at_end = error.msg != "Extra data" and _UNFINISHED_TOKEN.fullmatch(source, error.pos)
        if source.lstrip().startswith(("{", "[")) and (at_end or error.msg.startswith("Unterminated")):
            raise NotJsonError("the JSON is cut off", error.lineno, cut_off=True) from None
        raise NotJsonError(f"it is not JSON ({error.msg}, column {error.colno})", error.lineno) from None
    except ValueError:
        raise NotJsonError("a number has too many digits") from None
    return value
