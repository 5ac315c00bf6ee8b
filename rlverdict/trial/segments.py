"""A metric file, cut where a new job began to append to it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from rlverdict.model.verdict import Citation
from rlverdict.trainers import names
from rlverdict.trainers.roles import Naming, trainer_of
from rlverdict.trial.curves import NOT_FINITE_WINS, Curve, Part
from rlverdict.trial.scan import MetricFile

_TRAINING = ("loss", "preference_loss", "grad_norm", "reward", "learning_rate")  # the best to follow first
_SHORTEST_JOBS = 4  # rows, on average. Steps that go back more often are a writer's habit, or two writers.


@dataclass(eq=False)
class Segment:
    """What one job wrote to one file."""

    file: MetricFile
    place: int  # among the file's segments
    parts: dict[str, list[Part]]  # by the name that was logged
    training: list[str]  # the names that follow the training, the best first
    other_axes: list[str] = field(default_factory=list)
    model: str | None = None
    from_log: bool = False
    has_repeats: bool = False  # of steps, within the job

    def curve(self, name: str) -> Curve:
        return Curve(name, self.model, None, self.parts[name])

    def is_on_main_axis(self, name: str) -> bool:
        return not names.matches(name, self.other_axes)

    @cached_property
    def measures(self) -> list[str]:
        """The names by which its steps are counted."""
        ordinary = [name for name in self.parts if not names.is_system(name)]
        chosen = self.training or ordinary or list(self.parts)
        return [name for name in chosen if self.is_on_main_axis(name)] or chosen

    @cached_property
    def first(self) -> int:
        return self.first_of(self.measures)

    @cached_property
    def last(self) -> int:
        return max(int(part.steps.max()) for name in self.measures for part in self.parts[name])

    def first_of(self, logged: list[str]) -> int:
        return min(int(part.steps.min()) for name in logged for part in self.parts[name])

    @property
    def start(self) -> Citation:
        curve = self.curve(self.measures[0])
        return curve.cite(curve.steps[0])


def training_names(logged: list[str], naming: Naming) -> list[str]:
    meanings = {name: meaning for name, meaning in naming.meanings(logged).items() if meaning.role in _TRAINING}
    return sorted(meanings, key=lambda name: (_TRAINING.index(meanings[name].role), meanings[name].rank, name))


def segments(file: MetricFile, naming: Naming) -> list[Segment]:
    parts = _parts(file)
    if not parts:
        return []
    trainer, training = trainer_of(parts), training_names(list(parts), naming)
    whole = Segment(file, 0, parts, training, trainer.other_axes if trainer else [])
    lead = whole.measures[0] if training else max(whole.measures, key=lambda name: len(whole.curve(name).steps))
    cuts, rows = _cuts(parts, lead)
    if len(cuts) >= 3 and rows < _SHORTEST_JOBS * (len(cuts) + 1):
        whole.has_repeats = True
        whole.parts = {name: list(map(_keeping_not_finite, each)) for name, each in parts.items()}
        return [whole]
    if not cuts:
        return [whole]
    found = []
    for place, (start, end) in enumerate(pairwise([-1, *cuts, np.inf])):
        within = {
            name: kept
            for name, each in parts.items()
            if (
                kept := [
                    cut for part in each if len((cut := part.only((part.order >= start) & (part.order < end))).steps)
                ]
            )
        }
        found.append(Segment(file, place, within, [name for name in training if name in within], whole.other_axes))
    return found


def _parts(file: MetricFile) -> dict[str, list[Part]]:
    parts: dict[str, list[Part]] = defaultdict(list)
    for block in file.blocks:
        steps, lines = np.frombuffer(block.steps, np.int64), np.frombuffer(block.lines, np.int64)
        table = np.frombuffer(block.values, np.float64).reshape(len(steps), len(block.names))
        for column, name in enumerate(block.names):
            if len(steps) and not names.is_step_counter(name):
                parts[name].append(Part(file.path, steps, table[:, column], lines, lines if file.has_lines else None))
    return dict(parts)


def _cuts(parts: dict[str, list[Part]], lead: str) -> tuple[list[int], int]:
    """The rows at which a job starts, and how many rows have the leading metric."""
    rows, steps, values = (
        np.concatenate([getattr(part, column) for part in parts[lead]]) for column in ("order", "steps", "values")
    )
    order = np.argsort(rows, kind="stable")
    rows, steps, values = rows[order], steps[order], values[order]
    # A trainer may print one row twice. Then the row after it goes on, and nothing is cut.
    is_echo = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
    is_echo &= np.mean(is_echo & (steps[1:] == steps[:-1])) > 0.25 if len(steps) > 1 else False
    goes_back = (steps[1:] < steps[:-1]) | ((steps[1:] == steps[:-1]) & ~is_echo)
    places = np.flatnonzero(goes_back).tolist()
    if len(rows) < _SHORTEST_JOBS * (len(places) + 1) and len(places) >= 3:
        return [int(rows[place + 1]) for place in places], len(rows)
    return [_first_row(parts, int(rows[p]), int(rows[p + 1]), int(steps[p])) for p in places], len(rows)


def _first_row(parts: dict[str, list[Part]], old_row: int, new_row: int, old_step: int) -> int:
    """A new job may log other metrics before the leading one. Their steps have gone back too."""
    if new_row == old_row + 1:
        return new_row
    early = (
        part.order[(part.order > old_row) & (part.order < new_row) & (part.steps < old_step)]
        for each in parts.values()
        for part in each
    )
    return int(min((rows.min() for rows in early if len(rows)), default=new_row))


def _keeping_not_finite(part: Part) -> Part:
    """Of several values at a step the last counts, unless another is not finite."""
    return part._replace(order=part.order + NOT_FINITE_WINS * ~np.isfinite(part.values))
