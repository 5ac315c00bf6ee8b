"""What a script prints of its own accord: names and numbers in any layout, after a step, under one, or without any."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from statistics import fmean

from rlverdict.formats.metrics.console.dialects import Dialect
from rlverdict.formats.metrics.console.values import VALUE, is_log_prefix
from rlverdict.formats.metrics.signs import TRAINING_NAME

SIGNS = (b"eward", b"loss", b"Loss", b"pdate", b"pisode", b"poch")
_COUNT = r" *[:=#]? *\[? *(\d{1,12})(?: *(?:/|of) *(\d{1,12}))?\b\]?[:,]?"
# The finest count that a line has is its step.
_STARTS = (
    re.compile(rf"(?i)(?<![\w/])(?:global |[a-z]{{1,12}}_)?(?:step|iter(?:ation)?){_COUNT}"),
    re.compile(rf"(?i)(?<![\w/])(?:update|round|batch|episode){_COUNT}"),
    re.compile(r"\[ *(\d{1,12}) */ *(\d{1,12}) *\]:?"),
    re.compile(rf"(?i)(?<![\w/])epoch{_COUNT}(?!\.\d)"),
)
_EPOCH = re.compile(r"(?i)\bepoch *[:=]? *\[?(\d{1,9})\b(?: */ *\d+)?\]?,?")
_NUMBER = rf"{VALUE}(%?)(?: *(?:±|\+/-|\+-) *[\d.]+)?"
_WORD = r"[A-Za-z][\w./@-]{0,60}"
_CELL = re.compile(rf"\s*([A-Za-z][\w./@ -]{{0,60}}?)(?: *[:=] *| +){_NUMBER}(?: [A-Za-z(].*)?\s*")
_PAIR = re.compile(rf"(?<![^\s,;(])((?:[A-Za-z]+ ){{0,2}}?{_WORD})(?: ?[:=] *| +){_NUMBER}(?=[\s,;)]|$)")
_STAMP = re.compile(r"(?:\[[^\]]*\]|[\d:.,/TZ+-]+|[A-Z]{4,}|[\w.]+:\d+|[-|•*:=#>]+|\s+)*+")
_OF_AN_EVALUATION = re.compile(r"(?i)\b(eval\w*|val(id\w*)?|test)\b")
_PRIME_RL = {
    "Loss": "loss/mean",
    "Entropy": "entropy/all/mean",
    "Mismatch KL": "mismatch_kl/all/mean",
    "Grad. Norm": "optim/grad_norm",
    "LR": "optim/lr",
    "Max Off-Policy": "off_policy/max",
}
_UNNUMBERED = 8  # rows, before lines without any step are taken for a log
_LONGEST, _MOST_LOOSE = 4000, 200_000
Row = dict[str, float]


class OwnPrints(Dialect):
    """`Step 12 | Loss 0.1 | ...`, as prime-rl and Megatron-LM print it too; `[12/100] Mean Reward: 0.3, KL: 0.1`."""

    def __init__(self) -> None:
        super().__init__()
        self.guessed = False
        self._step: int | None = None
        self._names: set[str] = set()
        self._loose: list[tuple[int | None, int, Row]] = []  # the step above each, and its line

    def take(self, text: str, line: int) -> None:
        if len(text) > _LONGEST or "%|" in text:
            return
        if not (start := next(filter(None, (pattern.search(text) for pattern in _STARTS)), None)):
            stamp = _STAMP.match(text)
            if len(self._loose) < _MOST_LOOSE and (row := _row(text[stamp.end() if stamp else 0 :], 0)):
                self._loose.append((self._step, line, row))
            return
        prefix, rest = text[: start.start()], text[start.end() :]
        epoch = _EPOCH.search(prefix)
        if not is_log_prefix(_EPOCH.sub("", prefix).rstrip("[")):
            return
        row = _row(rest, 2)
        if _OF_AN_EVALUATION.search(f"{prefix} {rest[:12]}"):
            row = {name if _OF_AN_EVALUATION.match(name) else f"eval/{name}": value for name, value in row.items()}
        is_a_row = any(map(TRAINING_NAME.search, row)) and (len(row) > 1 or len(rest.split()) <= 5)
        if is_a_row:
            self.add(int(start[1]), line, {"epoch": float(epoch[1]), **row} if epoch else row)
            self._names.update(row)
        if is_a_row or not re.search(r"\w", rest):  # a heading
            self._step, self.planned = int(start[1]), int(start[2]) if start[2] and not epoch else self.planned

    def finish(self) -> None:
        """A name that comes under most steps is a metric. One that comes now and then is in a sample's text."""
        by_step: dict[tuple[int, str], list[tuple[int, float]]] = defaultdict(list)
        for step, line, row in self._loose:
            for name in row.keys() - self._names if step is not None else ():
                by_step[step or 0, name].append((line, row[name]))
        steps = {step for step, _ in by_step} | {step for _, step in self.lines}
        usual = {name for name, count in Counter(name for _, name in by_step).items() if 2 * count > len(steps)}
        for (step, name), found in by_step.items():
            if name in usual:
                self.add(step, found[-1][0], {name: _level([value for _, value in found])})
        shapes = Counter(
            tuple(row) for _, _, row in self._loose if len(row) > 1 and any(map(TRAINING_NAME.search, row))
        )
        for shape, count in shapes.most_common(0 if self.count else 1):
            self.guessed = count >= _UNNUMBERED
            alike = [(line, row) for _, line, row in self._loose if self.guessed and tuple(row) == shape]
            for step, (line, row) in enumerate(alike, 1):
                self.add(step, line, row)


def _level(values: list[float]) -> float:
    return fmean(values) if all(abs(value) < 1e300 for value in values) else sum(values)


def _row(text: str, other_words: int) -> Row:
    """Nothing, if it has more other words than that, and so is a sentence."""
    if "|" in text:
        pairs = [cell.groups() for cell in map(_CELL.fullmatch, text.split("|")) if cell]
    elif len(re.findall(r"[^\s,;()-]+", _PAIR.sub("", text))) <= other_words:
        pairs = _PAIR.findall(text)
    else:
        return {}
    renamed = _PRIME_RL if "Grad. Norm" in text or "Off-Policy" in text else {}
    return {renamed.get(name, name): float(value) / (100 if percent else 1) for name, value, percent in pairs}
