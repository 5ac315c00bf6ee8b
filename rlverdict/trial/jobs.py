"""A trial's jobs: a first launch, then resumes and reruns.

One rule holds for every format. A later job that starts at N supersedes all that earlier jobs logged from N on.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from rlverdict.model.phrases import span
from rlverdict.model.verdict import Citation, Incident


@dataclass(frozen=True)
class Restart:
    """The start of a job that is not the first."""

    where: Citation
    rollout: int | None = None  # in an event log or a dump
    step: int | None = None  # in metrics
    undone_to: int | None = None  # the last rollout, or else step, of earlier jobs that it sets aside

    @property
    def place(self) -> int:
        return (self.step if self.rollout is None else self.rollout) or 0

    def incident(self) -> Incident:
        unit, step = ("step", self.step) if self.rollout is None else ("rollout", None)
        message = f"The job started again at {unit} {self.place}."
        if self.undone_to is not None:
            message += f" What was logged before for {span(unit, self.place, self.undone_to)} is set aside."
        return Incident(kind="restart", rollout=self.place, step=step, message=message, evidence=[self.where])


def superseded_from(later_starts: Iterable[int]) -> float:
    """Where a job's records stop counting, given where the jobs after it start."""
    return min(later_starts, default=float("inf"))


def merged(restarts: Iterable[Restart]) -> list[Restart]:
    """Each once, though several sources show it. What the first of them does not say, the others add."""
    kept: list[Restart] = []
    for restart in restarts:
        place = next((place for place, known in enumerate(kept) if _is_same(known, restart)), None)
        if place is None:
            kept.append(restart)
        elif kept[place].rollout is None:
            kept[place] = replace(kept[place], undone_to=kept[place].undone_to or restart.undone_to)
    return sorted(kept, key=lambda restart: restart.place)


def _is_same(first: Restart, second: Restart) -> bool:
    if first.rollout is not None and second.rollout is not None:
        return first.rollout == second.rollout
    return (first.place if first.step is None else first.step) == (second.place if second.step is None else second.step)
