"""What can be said of a completion in any language, cheaply enough for a million of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from rlverdict.formats.samples.sample import Array

_PROBE, _SHORTEST_LOOP, _FEWEST_REPEATS = 32, 200, 5
_TAIL = 192  # characters
_WORDS, _FEWEST_WORDS = 100, 80
# Greek is left out, as mathematics mixes it into every script. Japanese mixes Han and kana.
_SCRIPTS = (
    ((0x41, 0x5A), (0x61, 0x7A), (0xC0, 0xD6), (0xD8, 0xF6), (0xF8, 0x24F), (0x1E00, 0x1EFF)),  # Latin
    ((0x3040, 0x9FFF),),  # Han and kana
    ((0x1100, 0x11FF), (0xAC00, 0xD7AF)),  # Hangul
    ((0x400, 0x52F),),  # Cyrillic
    ((0x590, 0x5FF),),  # Hebrew
    ((0x600, 0x77F),),  # Arabic
    ((0x900, 0xEFF),),  # Indic, Thai and Lao
    ((0x530, 0x58F), (0xF00, 0x10FF), (0x1200, 0x18AF), (0xFFFD, 0xFFFD)),  # others, and broken bytes
)


def looped(text: str) -> float:
    """The share of the text that repeats the phrase at its end, or the one in its middle."""
    if len(text) < _SHORTEST_LOOP:
        return 0.0
    for end in (len(text) - _PROBE, len(text) // 2):
        start = end - _PROBE
        if (earlier := text.rfind(text[start:end], start - len(text) // _FEWEST_REPEATS, end - 1)) >= 0:
            period = start - earlier
            phrase = text[end - period : end] * -(-_PROBE // period)
            if (repeats := text.count(phrase)) >= _FEWEST_REPEATS:
                return repeats * len(phrase) / len(text)
    return 0.0


def variety(text: str) -> float | None:
    """The share of the last words, or else of the last character triples, that occur once. Language repeats both."""
    if len(text) < _TAIL * 3 // 4 or not text[-_TAIL:].isascii():
        return None
    tail = text[-_TAIL:]
    triples = len(set(zip(tail, tail[1:], tail[2:], strict=False))) / (len(tail) - 2)
    words = [word for word in text[-_WORDS * 12 :].split()[-_WORDS:] if not word[0].isdigit()]
    return max(triples, len(set(words)) / len(words)) if len(words) >= _FEWEST_WORDS else triples


def script_mix(texts: Sequence[str]) -> tuple[Array, Array]:
    """For the end of each text, how many scripts it has, and how often it changes from one to another."""
    scripts, switches = np.ones(len(texts), np.uint8), np.zeros(len(texts), np.uint8)
    foreign = [place for place, text in enumerate(texts) if not text.isascii()]
    if foreign:
        tails = np.array([texts[place][-_TAIL:] for place in foreign], f"U{_TAIL}").view(np.uint32).reshape(-1, _TAIL)
        bits = _script_bits().take(tails, mode="clip")
        scripts[foreign] = np.bitwise_count(np.bitwise_or.reduce(bits, axis=1))
        letters, edges = bits[bits != 0], np.cumsum(np.append(0, np.count_nonzero(bits, axis=1)))
        changes = letters[1:] != letters[:-1]
        switches[foreign] = [np.count_nonzero(changes[a : max(a, b - 1)]) for a, b in pairwise(edges.tolist())]
    return scripts, switches


@cache
def _script_bits() -> Array:
    bits = np.zeros(0x10000, np.uint8)
    for number, ranges in enumerate(_SCRIPTS):
        for first, last in ranges:
            bits[first : last + 1] = 1 << number
    return bits
