"""Evidence that should be there, and is not. A rule names the holes that would excuse a finding; it drops nothing."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Literal

from rlverdict.model.citation import Citation

Missing = Literal[
    "unreadable",  # a file, or records of it
    "crashed",  # a file whose reader raised
    "torn",  # an event that a crash cut off
    "ambiguous",  # a metric on which files disagree
    "restart",  # whether a job started, where the steps go back
    "several",  # which of the trainings in a folder is the trial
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
    voids: frozenset[str] = frozenset()  # the files that are not of this run, so that what they alone show is excused

    @property
    def rollouts(self) -> range:
        first = self.rollout or 0
        return range(first, (first if self.last_rollout is None else self.last_rollout) + 1)
