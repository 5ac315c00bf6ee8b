"""For each optimizer step of a rollout: what this rank fed to the model, and what its gradient held."""

from __future__ import annotations

from dataclasses import dataclass, field

from torch import Tensor


@dataclass
class Step:
    """An id is listed once for each pass."""

    fed: list[int] = field(default_factory=list)
    owed: list[int] = field(default_factory=list)  # a gradient, by the terms of the loss
    sent: list[int] = field(default_factory=list)  # a gradient, by this rank's backward pass
    arrived: list[int] = field(default_factory=list)  # from any rank, at the optimizer; listed once
    weights: list[float] = field(default_factory=list)  # of the arrived, against the lightest; none if all are equal

    def add_arrivals(self, ids: Tensor, marks: Tensor) -> None:
        """Averaging and clipping scale all marks alike, so only their proportions count."""
        self.arrived = ids.tolist()
        if self.arrived and (lightest := float(marks.min())) * 1.1 < float(marks.max()):
            self.weights = [round(min(mark / lightest, 1e9), 2) for mark in marks.tolist()]


@dataclass
class Tally:
    passes: int | None  # how often each sample is to be trained
    regularised: bool  # a sample of zero advantage may have a gradient
    steps: list[Step] = field(default_factory=lambda: [Step()])  # the last is under way
    not_due: list[int] = field(default_factory=list)  # the job began or ended without coming to them

    def as_event(self) -> dict[str, object]:
        return {**vars(self), "steps": self.steps if self.steps[-1].fed else self.steps[:-1]}
