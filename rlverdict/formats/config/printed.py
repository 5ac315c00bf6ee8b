"""The settings that a trainer prints when it starts: Megatron's table, a dict or an object, miles' report."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from rlverdict.formats import json_text
from rlverdict.formats.config.environment import of_report
from rlverdict.formats.metrics.console.values import COLOUR, RAY, is_log_prefix
from rlverdict.formats.reading import Reading
from rlverdict.model.errors import UnreadableError

_DOTTED = re.compile(r"\s*(\w{1,100}) \.{3,} (.{1,2000})")
_DICT = re.compile(r"\{'(actor_rollout_ref|algorithm|checkpointing|cluster)': \{")
_OBJECT = re.compile(r"(?<![\w=])(MasterConfig|Namespace)\(\w+=")
_OPAQUE = re.compile(r"<[\w.]+(: | object at )[^<>]*>")
_NOT_PYTHON = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)
_REPORT = "ENV_REPORT_JSON="
_CLOCK = re.compile(rb"(?m)^([^\n]{0,40}?)(20\d\d)[-/]?([01]\d)[-/]?([0-3]\d)[ T-]([0-2]\d):([0-5]\d):([0-5]\d)")
_WHOLE_NUMBER = re.compile(r"[-+]?\d+")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_WORDS = {"True": True, "False": False, "None": None}
_DICT_LINES = 3000


def literal(text: str) -> object:
    if _WHOLE_NUMBER.fullmatch(text):
        return int(text) if len(text) < 19 else text
    return float(text) if _NUMBER.fullmatch(text) else _WORDS.get(text, text)


def add(head: bytes, path: str, reading: Reading) -> None:
    """`head` is the start of a console log."""
    found: dict[str, Any] = {}
    has_any = any(sign in head for sign in (b" ...", b"': {", b"MasterConfig(", b"Namespace(", _REPORT.encode()))
    lines = COLOUR.sub("", head.decode(errors="replace")).splitlines() if has_any else []
    unprefixed = (line[prefix.end() :] if (prefix := RAY.match(line)) else line for line in lines)
    for line in unprefixed:
        if dotted := _DOTTED.fullmatch(line):
            found[dotted[1]] = literal(dotted[2].strip())
        elif _DICT.match(line):
            found |= _dict(line, unprefixed)
        elif printed := _OBJECT.search(line):
            with suppress(*_NOT_PYTHON), warnings.catch_warnings(action="ignore"):
                source = _OPAQUE.sub("None", line[printed.start() :].strip())
                found |= fields if isinstance(fields := _value(ast.parse(source, mode="eval").body), dict) else {}
        elif _REPORT in line:
            with suppress(UnreadableError):
                found |= of_report(json_text.parse(line.partition(_REPORT)[2].encode()))
    reading.add_settings(path, "console", found, _first_clock(head), head[: 1 << 18].decode(errors="replace"))


def _value(node: ast.expr) -> object:
    """Of an object's repr. Nothing is called: a call stands for the mapping of its keywords."""
    if isinstance(node, ast.Call):
        return {each.arg: _value(each.value) for each in node.keywords} or None
    if isinstance(node, ast.Dict):
        return {str(_value(key)): _value(value) for key, value in zip(node.keys, node.values, strict=True) if key}
    with suppress(ValueError):
        return ast.literal_eval(node)
    return None


def _dict(first: str, rest: Iterator[str]) -> dict[str, Any]:
    """pprint indents every later line, so those of other processes can be told from them."""
    parts, depth = [first], first.count("{") - first.count("}")
    while depth > 0 and len(parts) < _DICT_LINES and (line := next(rest, None)) is not None:
        if line.startswith(" "):
            parts.append(line)
            depth += line.count("{") - line.count("}")
    with (
        suppress(*_NOT_PYTHON),
        warnings.catch_warnings(action="ignore"),
    ):
        if isinstance(found := ast.literal_eval("\n".join(parts)), dict):
            return found
    return {}


def _first_clock(head: bytes) -> float | None:
    """A logger's stamp counts before a date in a sentence. A log names no time zone, so it is taken for UTC."""
    clocks = list(_CLOCK.finditer(head, 0, 1 << 16))
    stamps = [clock for clock in clocks if is_log_prefix(clock[1].decode(errors="replace"))]
    for clock in stamps or clocks:
        with suppress(ValueError):
            year, month, day, hour, minute, second = map(int, clock.groups()[1:])
            return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    return None
