"""Evidence that should be there, and is not. A rule names the holes that would excuse a breach; it drops nothing."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from rlverdict.model import limits
from rlverdict.model.phrases import counted
from rlverdict.model.verdict import Citation
from rlverdict.trial.scan import Problem

Missing = Literal[
    "unreadable",  # a file, or records of it
    "crashed",  # a file whose reader raised
    "torn",  # an event that a crash cut off
    "ambiguous",  # a metric on which files disagree
    "witness",  # records that the witness check needs of a rollout
    "checksums",  # of the trainer or the engines, in a rollout
    "seed",  # a baseline that is comparable step by step
    "metrics",  # the training metrics of some rollouts
]


@dataclass(frozen=True)
class Hole:
    what: Missing
    why: str  # of a file, a sentence; in a log, what completes "the log lacks ..."
    where: tuple[Citation, ...] = ()
    _: KW_ONLY
    rollout: int | None = None
    last_rollout: int | None = None  # if it covers several
    cell: int | None = None
    metric: str | None = None
    model: str | None = None
    baseline: str | None = None
    count: int = 1

    @property
    def rollouts(self) -> range:
        first = self.rollout or 0
        return range(first, (first if self.last_rollout is None else self.last_rollout) + 1)


def file_hole(problem: Problem, baseline: str | None) -> Hole:
    place = f"line {problem.line} of {problem.path}" if problem.line else f"the file {problem.path}"
    place += " of the baseline" if baseline else ""
    where = (Citation(path=problem.path, line=problem.line, baseline=baseline),)
    if problem.torn:
        rest = "the file ends there" if problem.at_end else "the next event on that line was recovered"
        why = f"An event on {place} was cut off, as by a crash; {rest}."
        return Hole("torn", why, where, rollout=None if baseline else problem.rollout, baseline=baseline)
    if problem.crashed:
        why = f"The reader of {place} could not finish ({problem.cause}), so what it holds is unknown."
        return Hole("crashed", why, where, baseline=baseline)
    why = f"{place} cannot be read: {problem.cause}."
    if problem.count >= limits.BAD_RECORDS:
        why += f" The file was given up after {counted(limits.BAD_RECORDS, 'unreadable record')}."
    elif problem.count > 1:
        why += f" The file has {counted(problem.count - 1, 'more problem')}."
    return Hole("unreadable", why, where, baseline=baseline, count=problem.count)
