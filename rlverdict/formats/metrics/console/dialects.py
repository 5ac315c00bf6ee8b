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

    def take(self, text: str, line: int) -> None:
        raise NotImplementedError

    @property
    def is_waiting(self) -> bool:
        """Whether it must see the next line, whatever that holds."""
        return False

    def add(self, step: int, line: int, row: Mapping[str, float | str]) -> None:
        values = {name: value for name, value in row.items() if isinstance(value, float)}
        self.rows.add(step, line, tuple(values), array("d", values.values()))
        self.count += any(map(TRAINING_NAME.search, values))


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

    def take(self, text: str, line: int) -> None:
        if banner := self._BANNER.search(text):
            number, total = int(banner[2]), int(banner[3])
            if banner[1] == "Epoch":
                self._epoch, self._epochs = number, total
            else:  # the banner counts within the epoch
                self._step = min(max(self._epoch - 1, 0) * total + number, 2**61)
                self.planned = total if self._epochs == 1 else None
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


class Pairs(Dialect):
    """`Step 12 | Loss 0.1 | ...`, as prime-rl and Megatron-LM print it, or a script's own `step 12/100 loss=0.1`."""

    _START = re.compile(
        r"(?i)(?<![\w/])(?:global[ _])?(?:step|iter(?:ation)?) *[:=]? *(\d{1,12})(?: */ *(\d{1,12}))?\b\]?[:,]?"
    )
    _EPOCH = re.compile(r"(?i)\bepoch *[:=]? *\[?(\d{1,9})\b")
    _CELL = re.compile(rf"\s*([A-Za-z][\w./ -]{{0,60}}?)(?: *[:=] *| +){VALUE}(%?)(?: [A-Za-z(].*)?\s*")
    _PAIR = re.compile(rf"(?<![^\s,;])([A-Za-z][\w./-]{{0,60}}) ?[:=] ?{VALUE}(%?)(?=[\s,;]|$)")
    _PRIME_RL = {  # noqa: RUF012
        "Loss": "loss/mean",
        "Entropy": "entropy/all/mean",
        "Mismatch KL": "mismatch_kl/all/mean",
        "Grad. Norm": "optim/grad_norm",
        "LR": "optim/lr",
        "Max Off-Policy": "off_policy/max",
    }

    def take(self, text: str, line: int) -> None:
        if not (start := self._START.search(text)):
            return
        epoch = self._EPOCH.search(text, 0, start.start())
        if not is_log_prefix(self._EPOCH.sub("", text[: start.start()]).rstrip("[")):
            return
        rest = text[start.end() :]
        if "|" in rest:
            pairs = [cell.groups() for cell in map(self._CELL.fullmatch, rest.split("|")) if cell]
        elif len(self._PAIR.sub("", rest).split()) <= 2:  # more is a sentence
            pairs = self._PAIR.findall(rest)
        else:
            return
        renamed = self._PRIME_RL if "Grad. Norm" in rest or "Off-Policy" in rest else {}
        row = {renamed.get(name, name): float(value) / (100 if percent else 1) for name, value, percent in pairs}
        if len(row) > 1 and any(map(TRAINING_NAME.search, row)):
            self.add(int(start[1]), line, {"epoch": float(epoch[1]), **row} if epoch else row)
            self.planned = int(start[2]) if start[2] else self.planned
