"""The rows of transformers' Trainer: a bare dict for each, which names no step. The progress bar does."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from itertools import pairwise
from math import gcd
from typing import NamedTuple

from rlverdict.formats.metrics.console.dialects import Dialect
from rlverdict.formats.metrics.console.values import BAR, is_log_prefix, whole_dict
from rlverdict.formats.metrics.signs import TRAINING_NAME

_BARS = 8


class _Row(NamedTuple):
    line: int
    values: dict[str, float | str]
    bars: dict[int, int]  # by its total, where each bar stood
    redrawn: dict[int, int]  # and where it was first drawn on the next line

    @property
    def is_training(self) -> bool:
        return "loss" in self.values


class Transformers(Dialect):
    """TRL and unsloth; and ms-swift, whose rows state their step."""

    def __init__(self) -> None:
        super().__init__()
        self.reached: int | None = None
        self.guessed = False
        self._bars: dict[int, int] = {}
        self._waiting: list[_Row] = []
        self._draws = 0
        self._spans: dict[int, tuple[int, int]] = {}  # of each bar, the first and the last of the draws

    @property
    def bar(self) -> tuple[int, int] | None:
        """Where the bar that lasted longest stands, and its total."""
        total = max(self._spans, key=lambda total: self._spans[total][1] - self._spans[total][0], default=None)
        return (self._bars[total], total) if total else None

    @property
    def rows_seen(self) -> int:
        return len(self._waiting)

    def take(self, text: str, line: int) -> None:
        start = max(text.find("{'"), 0) or max(text.find('{"'), 0)
        for bar in BAR.finditer(text if not start else text[:start]) if "%|" in text else ():
            if bar[1].strip() in ("", "Train:") and (int(bar[3]) in self._bars or len(self._bars) < _BARS):
                self._bars[int(bar[3])], self._draws = int(bar[2]), self._draws + 1
                self._spans[int(bar[3])] = (self._spans.get(int(bar[3]), (self._draws,))[0], self._draws)
                if self._waiting and self._waiting[-1].line == line - 1:
                    self._waiting[-1].redrawn.setdefault(int(bar[3]), int(bar[2]))
        if not text.startswith("{", start) or not is_log_prefix(text[:start]):
            return
        row = whole_dict(text[start:]) or {}
        if len(row) < 3 or not any(map(TRAINING_NAME.search, row)):
            return
        step, _, planned = str(row.get("global_step/max_steps", row.get("step", row.get("global_step", "")))).partition(
            "/"
        )
        if (step := step.removesuffix(".0")).isdecimal() and len(step) <= 12:
            self.add(int(step), line, row)
            self.planned = int(planned) if planned.isdecimal() and len(planned) <= 12 else self.planned
        elif isinstance(row.get("epoch"), float):
            self._waiting.append(_Row(line, row, dict(self._bars), {}))

    def finish(self, stated_plan: int | None) -> None:
        """Number the rows that have waited for it."""
        training = [row for row in self._waiting if row.is_training]
        if not training or self.count > len(training):
            return
        total = self._training_bar(training, stated_plan)
        if total:
            self.reached, self.planned = self._bars[total], total
        elif stated_plan and "train_runtime" in self._waiting[-1].values:
            self.reached = self.planned = stated_plan
        steps = _by_redraw(training, total) or _by_bar(training, total) or _evenly(training, self.reached)
        self.guessed, numbered, step = True, iter(steps), 0
        for row in self._waiting:
            step = next(numbered) if row.is_training else step
            # A summary repeats what has not been logged since the last row.
            summary = {name: value for name, value in row.values.items() if name.startswith("train_")}
            self.add(step, row.line, summary if "train_runtime" in summary else row.values)

    def _training_bar(self, rows: list[_Row], stated_plan: int | None) -> int | None:
        """An evaluation has a bar without a name too, but it stands at its end whenever a row is printed."""
        if stated_plan in self._bars:
            return stated_plan
        places = {total: len({row.bars.get(total) for row in rows}) for total in self._bars if total >= len(rows) / 4}
        return max(places, key=lambda total: (places[total], total), default=None)


def _by_redraw(rows: list[_Row], total: int | None) -> list[int] | None:
    """On fast steps the bar is far behind, but tqdm draws it again, up to date, under a row that it has printed.

    None unless those places are more regular than the ones before the rows. A row may have been printed in another way.
    """
    if not total or len(rows) < 3 or not all(total in row.redrawn for row in rows[:-1]):
        return None
    before = [row.bars.get(total, 0) for row in rows]
    after = [row.redrawn[total] for row in rows if total in row.redrawn]
    # The first and the last step may be logged whatever the interval.
    loose, interval = (gcd(*(place for place in places if place not in (1, total))) for places in (before, after))
    if interval <= loose or any(earlier == later for earlier, later in pairwise(after)):
        return None
    return [*after, min(after[-1] + interval, total)][: len(rows)]


def _by_bar(rows: list[_Row], total: int | None) -> list[int] | None:
    """None if the rows were buffered, and so came in blocks between which the bar moved."""
    places = [row.bars.get(total or 0, 0) for row in rows]
    distances = Counter(later - earlier for earlier, later in pairwise(places))
    if not all(places) or distances[0]:
        return None
    # A bar is not redrawn at every step, so it can be a little behind.
    interval = -(-places[-1] // len(places))
    if all(0 <= number * interval - place < interval for number, place in enumerate(places, 1)):
        return [min(number * interval, total or place) for number, place in enumerate(places, 1)]
    interval = max(distances.most_common(1)[0][0], 1)
    rounded = [place if place == 1 else min(-(-place // interval) * interval, total or place) for place in places]
    return rounded if all(earlier != later for earlier, later in pairwise(rounded)) else places


def _evenly(rows: list[_Row], reached: int | None) -> list[int]:
    """Rows come at one interval. An epoch that goes back is a new job's."""
    epochs: list[float] = []
    numbers = []
    for row in rows:
        epoch = float(row.values["epoch"])
        if epochs and epoch < epochs[-1]:
            del epochs[bisect_left(epochs, epoch) :]
        epochs.append(epoch)
        numbers.append(len(epochs))
    interval = max((reached or 0) // numbers[-1], 1)
    return [number * interval for number in numbers]
