"""One sign of trouble in one curve."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from rlverdict.checks.health.series import Series

Symptom = Literal["no-signal", "reward", "evaluation", "reward-part", "divergence", "mode-collapse", "truncation"]


class Weight(IntEnum):
    HINT = 1  # sound runs show it too, so it is only told beside others
    WARNING = 2
    ERROR = 3


@dataclass(frozen=True)
class Sign:
    symptom: Symptom
    weight: Weight
    series: Series
    start: int  # the place of its first point
    phrase: str  # a few words for the story, without the step
    message: str
    end: int | None = None  # the place after its last point, if it does not last

    @property
    def step(self) -> int:
        return int(self.series.steps[self.start])

    @property
    def lasts(self) -> bool:
        return self.end is None


def short(value: float) -> str:
    """A level, to the digits that a person would quote."""
    return f"{value:.3g}" if not 100 <= abs(value) < 1e6 else f"{value:,.0f}"
