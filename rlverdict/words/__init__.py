"""Numbers, lists and users' text as they appear in sentences."""

from rlverdict.words.phrases import apart, counted, listed, named, number, runs, sentence, span
from rlverdict.words.text import abridged, natural, printable, shorten

__all__ = [
    "abridged",
    "apart",
    "counted",
    "listed",
    "named",
    "natural",
    "number",
    "printable",
    "runs",
    "sentence",
    "shorten",
    "span",
]
