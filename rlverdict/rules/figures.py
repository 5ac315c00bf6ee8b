"""What a check hands to the report to draw."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field

from rlverdict.model.finding import Quote

PASSED, ABSENT, UNJUDGED, FAULTY = ".", " ", "?", "x"  # a cell in a rollout


class _Model(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Guide(_Model):
    """What a metric's plot shows beside its values."""

    metric: str
    model: str | None
    title: str  # as its findings name it
    slack: tuple[float, float] | None = None  # absolute and relative, within which the baseline's value would agree
    band: list[tuple[int, float, float]] = Field(default_factory=list)  # or else: a step, and what would have agreed
    limits: list[float] = Field(default_factory=list)
    breach: tuple[str, int] | None = None  # a rule and a step, for a metric whose finding is folded into another's


class GapCurve(_Model):
    points: list[tuple[int, float]]
    limit: float


class Grid(_Model):
    model: str | None
    rollouts: list[int]
    cells: dict[int, str]  # a character for each rollout


class Spans(_Model):
    axis: str
    rows: list[tuple[int, int, int]]  # place, oldest version, newest version


class Bars(_Model):
    title: str
    rows: list[tuple[str, float]]
    limit: float


class Contrast(_Model):
    """Samples from before a fault, and from after."""

    rule: str
    before: list[Quote]
    after: list[Quote]


class Figures(_Model):
    guides: list[Guide] = Field(default_factory=list)
    saves: list[int] = Field(default_factory=list)  # their steps
    grids: list[Grid] = Field(default_factory=list)
    spans: list[Spans] = Field(default_factory=list)
    gap_curves: list[GapCurve] = Field(default_factory=list)
    gap_bars: list[Bars] = Field(default_factory=list)
    contrasts: list[Contrast] = Field(default_factory=list)
