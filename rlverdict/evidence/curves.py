"""A run's metrics as one curve each, from the event log or, where that has none, from metric files."""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rlverdict.evidence import names
from rlverdict.evidence.scan import MetricFile
from rlverdict.verdict import Citation
from rlverdict.words import natural

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Key = tuple[str | None, str]  # the model, and names.key of the metric
NO_ROLLOUT = -1
_CHECKPOINT = re.compile(r"(^|/)(tmp-|last-)?(checkpoint|ckpt|global_step|step)([-_]?\d+)?$")


class Part(NamedTuple):
    """Points of one metric from one file. Of two points at a step, the one of higher `order` wins."""

    path: str
    steps: Integers
    values: Floats
    order: Integers
    lines: Integers | None = None
    rollouts: Integers | None = None


@dataclass
class Curve:
    name: str
    model: str | None
    baseline: str | None  # the baseline's URL, or None in the trial
    parts: list[Part] = field(default_factory=list)
    original_name: str = ""

    @cached_property
    def _chosen(self) -> Integers | slice:
        """The last write of each step, as places in the parts laid end to end."""
        steps = _joined(part.steps for part in self.parts)
        if np.all(steps[1:] > steps[:-1]):
            return slice(None)
        by_step = np.lexsort((_joined(part.order for part in self.parts), steps))
        last: Integers = by_step[np.append(steps[by_step][1:] != steps[by_step][:-1], True)]
        return last

    @property
    def steps(self) -> Integers:
        return _joined(part.steps for part in self.parts)[self._chosen]

    @property
    def values(self) -> Floats:
        return np.concatenate([part.values for part in self.parts])[self._chosen]

    def finite(self) -> tuple[Integers, Floats]:
        values = self.values
        keep = np.isfinite(values)
        return self.steps[keep], values[keep]

    def is_named(self, globs: Iterable[str]) -> bool:
        """Under its own name or the policy's: renaming a gradient norm does not stop it being one."""
        return any(names.matches(name, globs) for name in {self.name, self.original_name})

    def rollouts(self) -> Integers:
        each = (np.full(len(p.steps), NO_ROLLOUT) if p.rollouts is None else p.rollouts for p in self.parts)
        return _joined(each)[self._chosen]

    def rollout_at(self, step: int) -> int | None:
        rollout = int(self.rollouts()[np.searchsorted(self.steps, step)])
        return None if rollout == NO_ROLLOUT else rollout

    def cite(self, step: int) -> Citation:
        place = int(np.searchsorted(self.steps, step))
        if not isinstance(self._chosen, slice):
            place = int(self._chosen[place])
        for part in self.parts:
            if place < len(part.steps):
                line = None if part.lines is None else int(part.lines[place])
                return Citation(path=part.path, line=line, baseline=self.baseline)
            place -= len(part.steps)
        raise IndexError(f"{self.name} has no step {step}")


@dataclass
class Curves:
    baseline: str | None
    from_events: bool
    by_key: dict[Key, Curve] = field(default_factory=dict)
    ambiguous: dict[Key, list[Citation]] = field(default_factory=dict)
    set_aside: list[Curve] = field(default_factory=list)  # the ambiguous ones, with all their files' points

    def __iter__(self) -> Iterator[Curve]:
        return iter(self.by_key.values())

    def named(self, globs: Iterable[str]) -> list[Curve]:
        return [curve for curve in self if curve.is_named(globs)]


class Series(NamedTuple):
    """A part, with what decides which curve it belongs to."""

    model: str | None
    name: str
    folder: str
    part: Part


def assemble(series: Iterable[Series], rename: Mapping[str, str], curves: Curves) -> Curves:
    """Fill `curves`. Parts that two folders, or two renamed metrics, disagree on are set aside."""
    new_names = {names.key(old): new for old, new in rename.items()}
    origins: dict[Key, dict[tuple[str, str], Curve]] = defaultdict(dict)
    kept = [(s, new_names.get(names.key(s.name), s.name)) for s in series if not names.is_step_counter(s.name)]
    spellings = Counter((path, names.key(name)) for path, name in {(s.part.path, name) for s, name in kept})
    for (model, original, folder, part), name in kept:
        # Where one file has both "KL" and "kl", they are two metrics.
        key = (model, name if spellings[part.path, names.key(name)] > 1 else names.key(name))
        origin = origins[key].setdefault((folder, original), Curve(name, model, curves.baseline, [], original))
        origin.parts.append(part)
    for key in sorted(origins, key=lambda key: (key[0] or "", key[1])):
        first, *others = origins[key].values()
        parts = [part for origin in origins[key].values() for part in origin.parts]
        whole = Curve(first.name, first.model, curves.baseline, parts, first.original_name)
        if others and (clash := _clash([first, *others], whole)):
            curves.ambiguous[key] = clash
            curves.set_aside.append(whole)
        else:
            curves.by_key[key] = whole
    return curves


def file_series(files: Iterable[MetricFile]) -> Iterator[Series]:
    for place, file in enumerate(files):
        for block in file.blocks:
            steps, lines = np.frombuffer(block.steps, np.int64), np.frombuffer(block.lines, np.int64)
            table = np.frombuffer(block.values, np.float64).reshape(len(steps), len(block.names))
            order = lines + (place << 40)
            for column, name in enumerate(block.names):
                part = Part(file.path, steps, table[:, column], order, lines if file.has_lines else None)
                yield Series(None, name, posixpath.dirname(file.path), part)


def current_files(files: Iterable[MetricFile]) -> list[MetricFile]:
    """In order of writing, and of the trainer states in a run's checkpoint folders only the latest."""
    ordered = sorted(files, key=lambda file: natural(file.path))
    latest: dict[str, MetricFile] = {}
    for file in ordered:
        if file.reached_step is not None:
            run = _CHECKPOINT.sub("", posixpath.dirname(file.path))
            if run not in latest or file.reached_step >= (latest[run].reached_step or 0):
                latest[run] = file
    kept = {file.path for file in latest.values()}
    return [file for file in ordered if file.reached_step is None or file.path in kept]


def _clash(origins: list[Curve], whole: Curve) -> list[Citation] | None:
    steps, values = whole.steps, whole.values
    for origin in origins:
        own, chosen = origin.values, values[np.searchsorted(steps, origin.steps)]
        with np.errstate(invalid="ignore", over="ignore"):
            close = np.abs(own - chosen) <= 1e-6 * np.maximum(np.abs(own), np.abs(chosen))
        same = np.where(np.isfinite(own) & np.isfinite(chosen), close, np.isfinite(own) == np.isfinite(chosen))
        if not same.all():
            step = int(origin.steps[np.argmin(same)])
            return [origin.cite(step), whole.cite(step)]
    return None


def _joined(arrays: Iterable[Integers]) -> Integers:
    first, *rest = arrays
    return np.concatenate([first, *rest]) if rest else first
