"""Reading a log: cleaning its lines, and choosing the dialect that most of its rows are in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from rlverdict.formats import text
from rlverdict.formats.config import printed
from rlverdict.formats.metrics.console.dialects import Areal, Dialect, NemoRl, NumberedDict, Pairs, Verl
from rlverdict.formats.metrics.console.sifting import lines_with_a_sign
from rlverdict.formats.metrics.console.transformers import Transformers
from rlverdict.formats.metrics.console.values import COLOUR, RAY
from rlverdict.formats.metrics.rows import ROUNDED_ZERO
from rlverdict.formats.reading import Reading
from rlverdict.model import limits
from rlverdict.store import Blob
from rlverdict.trial.scan import MetricFile

_A_ROW = re.compile(
    rb"""step:\d+ - |['"][\w/]*(?:loss|reward)['"]: |Train step \d+/|=== Step \d+/"""
    rb"|(?i:step|iter)[^\n]{1,200}(?i:loss|reward)"
    rb"|actor_rollout_ref|num_rollout \.|Total steps = "  # or the settings that come before the first one
)
_PLAN = re.compile(r"(?:Total training steps:|Total (?:optimization )?steps =|num_rollout \.{3,}) (\d[\d,]{0,14})\s*$")
_VERL_BAR = re.compile(r"Training Progress: [^|]*\|[^|]*\| *\d+/(\d{1,12}) ")
_LONGEST = 1 << 18  # characters; no row is longer, and a sample's text can be
_FEWEST_PAIRS = 3  # rows, for the dialect that any script may print by chance


def recognises(path: str, head: bytes) -> bool:
    return (
        b"\0" not in head[:1024]
        and not head.lstrip().startswith((b'{"', b'[{"', b"{\n", b"[\n"))
        and bool(_A_ROW.search(head))
    )


def read(blob: Blob, reading: Reading) -> None:
    console = reading.state(_Console)
    if not blob.start:
        head, chunks = text.peek(blob.chunks, limits.LOG_HEAD_BYTES)
        printed.add(text.readable_head(head)[: limits.LOG_HEAD_BYTES], blob.path, reading)
        blob = replace(blob, chunks=chunks)
    try:
        for number, piece in _pieces(blob, console.numbered):
            console.take(piece, number)
    finally:
        if file := reading.to_finish(console).finish(blob.path):
            reading.scan.metric_files.append(file)


class _Console:
    def __init__(self) -> None:
        self._hugging, self.numbered, self._pairs = Transformers(), NumberedDict(), Pairs()
        self._dialects: list[Dialect] = [Verl(), self.numbered, NemoRl(), Areal(), self._hugging, self._pairs]
        self._plan: int | None = None
        self._has_fixed_decimals = False

    def take(self, piece: str, number: int) -> None:
        if any(_takes_a_row(dialect, piece, number) for dialect in self._dialects) or self.numbered.is_waiting:
            self._has_fixed_decimals = self._has_fixed_decimals or bool(ROUNDED_ZERO.search(piece))
        elif stated := _PLAN.search(piece) or _VERL_BAR.search(piece):
            self._plan = int(stated[1].replace(",", ""))

    def finish(self, path: str) -> MetricFile | None:
        self._hugging.finish(self._plan)
        # A trainer's own rows count before any line that merely looks like one.
        best = max(self._dialects[:-1], key=lambda dialect: dialect.count)
        if self._pairs.count >= max(_FEWEST_PAIRS, 4 * best.count):
            best = self._pairs
        if not best.count:
            return None
        file = _file(best, path, self._plan)
        file.has_fixed_decimals = self._has_fixed_decimals
        return file


def _takes_a_row(dialect: Dialect, piece: str, number: int) -> bool:
    before = dialect.count
    dialect.take(piece, number)
    return dialect.count > before


def _file(dialect: Dialect, path: str, stated_plan: int | None) -> MetricFile:
    file = dialect.rows.file(path)
    file.is_console = True
    if isinstance(dialect, Transformers):
        file.planned_step, file.reached_step, file.guessed_steps = dialect.planned, dialect.reached, dialect.guessed
    else:
        file.planned_steps = dialect.planned or stated_plan
    return file


def _pieces(blob: Blob, numbered: NumberedDict) -> Iterator[tuple[int, str]]:
    """What a terminal would have shown in turn on each line that may matter, without colours or Ray's prefix."""
    for number, line, is_ended in lines_with_a_sign(blob, lambda: numbered.is_waiting):
        source = COLOUR.sub("", line.decode(errors="replace"))
        if not is_ended and line[-1:] not in (b"\r", b"}", b"]"):
            source = source.rpartition(" ")[0]  # the job was cut off, perhaps within a number
        for piece in source.split("\r"):
            if piece.strip() and len(piece) <= _LONGEST:
                yield number, piece[prefix.end() :] if (prefix := RAY.match(piece)) else piece
