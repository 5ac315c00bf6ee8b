"""Users' text: safe to show, short, and in the order that a person expects."""

from __future__ import annotations

import re

# Control characters, lone surrogates, bidirectional overrides and the two code points XML forbids.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` on one line, with everything that a terminal or XML parser would act on spelled out."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def shorten(text: str, width: int = 200) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def natural(text: str) -> list[tuple[int, str]]:
    """A sort key under which 'trial9' comes before 'trial10'."""
    parts = re.findall(r"[0-9]{1,18}|[^0-9]+", text)
    return [(int(part), part) if "0" <= part[0] <= "9" else (-1, part) for part in parts]


def abridged(text: str, width: int) -> str:
    """Its start and its end, since a completion often goes wrong late."""
    return text if len(text) <= width else f"{text[: width // 2]} … {text[3 - width // 2 :]}"
