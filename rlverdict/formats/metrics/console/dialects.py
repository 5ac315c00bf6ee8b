"""How each trainer prints a step. A dialect sees every line that may be its own, in order."""

from __future__ import annotations

import re
from array import array
from collections.abc import Mapping

from rlverdict.formats.metrics.console.values import VALUE, is_log_prefix, whole_dict
from rlverdict.formats.metrics.rows import Rows
from rlverdict.formats.metrics.signs import TRAINING_NAME


class Dialect:
    def __init__(self) -> None:
        self.rows = Rows()
        self.count = 0  # of the rows that have a loss or a reward
        self.planned: int | None = None
        self.lines: list[tuple[int, int]] = []  # of those rows, each with its step

    def take(self, text: str, line: int) -> None:
        raise NotImplementedError

    @property
    def is_waiting(self) -> bool:
        """Whether it must see the next line, whatever that holds."""
        return False

    def add(self, step: int, line: int, row: Mapping[str, float | str]) -> None:
        values = {name: value for name, value in row.items() if isinstance(value, float)}
        self.rows.add(step, line, tuple(values), array("d", values.values()))
        if any(map(TRAINING_NAME.search, values)):
            self.count += 1
            self.lines.append((line, step))


class Verl(Dialect):
    """`step:12 - actor/pg_loss:0.1 - ...`"""

    _START = re.compile(r"(?<![\w/])step:(\d{1,12}) - ")
    _PAIR = re.compile(rf"(\S[^:]{{0,200}}+):{VALUE}(?:\s.*|Training Progress.*)?")

    def take(self, text: str, line: int) -> None:
        if (start := self._START.search(text)) and is_log_prefix(text[: start.start()]):
            pairs = (self._PAIR.fullmatch(part) for part in text[start.end() :].split(" - "))
            row = {pair[1]: float(pair[2]) for pair in pairs if pair}
            if any("/" in name for name in row):
                self.add(int(start[1]), line, row)


class NumberedDict(Dialect):
    """`step 12: {'train/loss': 0.1}`, as miles, slime and OpenRLHF print it; SkyRL goes on over several lines."""

    _START = re.compile(r"(?i)(?<![\w/])(?:global[ _]|critic-)?(?:step|rollout|perf|eval) (\d{1,12}): *(?=\{|$)")
    _LONGEST = 1 << 16

    def __init__(self) -> None:
        super().__init__()
        self._open: tuple[int, int, str] | None = None  # step, line, and the dict's text so far

    @property
    def is_waiting(self) -> bool:
        return self._open is not None

    def take(self, text: str, line: int) -> None:
        if (start := self._START.search(text)) and is_log_prefix(text[: start.start()]):
            self._open = (int(start[1]), line, text[start.end() :].strip())
        elif self._open and text.lstrip().startswith("'" if self._open[2] else "{"):
            self._open = (self._open[0], self._open[1], self._open[2] + text.strip())
        else:
            self._open = None
        if self._open and ("}" in text or len(self._open[2]) > self._LONGEST):
            (step, first_line, source), self._open = self._open, None
            self.add(step, first_line, whole_dict(source) or {})


class NemoRl(Dialect):
    """A banner with `Step 12/100`, then lines such as `• Loss: 0.1234`."""

    _BANNER = re.compile(r"={5,} *(Epoch|Step) (\d{1,12})/(\d{1,12}) *={5,}")
    _BULLET = re.compile(rf"\s*• ([\w ]+): {VALUE}\s*")
    _NAMES = {  # noqa: RUF012
        "Loss": "train/loss",
        "Generation KL Error": "train/gen_kl_error",
        "Avg Reward": "train/reward",
        "Avg Total Reward": "train/reward",
        "Mean Generation Length": "train/mean_gen_tokens_per_sample",
        "Accuracy": "validation/accuracy",
    }

    def __init__(self) -> None:
        super().__init__()
        self._epoch, self._epochs, self._step = 1, 1, 0
        self._filters = False  # then a batch can be used up without a step, and the banner's total counts batches

    def take(self, text: str, line: int) -> None:
        if banner := self._BANNER.search(text):
            number, total = int(banner[2]), int(banner[3])
            if banner[1] == "Epoch":
                self._epoch, self._epochs = number, total
            else:  # the banner counts within the epoch
                self._step = min(max(self._epoch - 1, 0) * total + number, 2**61)
                self.planned = total if self._epochs == 1 and not self._filters else None
        elif "Avg Filtered Reward" in text:
            self._filters, self.planned = True, None
        elif self._step and (bullet := self._BULLET.fullmatch(text)) and bullet[1] in self._NAMES:
            self.add(self._step, line, {self._NAMES[bullet[1]]: float(bullet[2])})


class Areal(Dialect):
    """`Train step 13/290 done.`, then a table of names and values."""

    _HEADER = re.compile(r"Train step (\d{1,12})/(\d{1,12}) done\.")
    _CELLS = re.compile(rf"│ *([^\s│]+) *│ *{VALUE} *(?=│)")

    def __init__(self) -> None:
        super().__init__()
        self._step: int | None = None

    def take(self, text: str, line: int) -> None:
        if header := self._HEADER.search(text):
            self._step, self.planned = int(header[1]) - 1, int(header[2])  # its other logs count from 0
        elif self._step is not None and "│" in text:
            self.add(self._step, line, {name: float(value) for name, value in self._CELLS.findall(text)})
