"""What a check hands to the report to draw."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field

from rlverdict.model.finding import Quote

PASSED, ABSENT, UNJUDGED, FAULTY = ".", " ", "?", "x"  # a cell in a rollout
Point = tuple[int, float]


class _Model(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Plot(_Model):
    """A metric, thinned out to a size that a page can hold."""

    metric: str
    model: str | None
    trial: list[Point]
    mean: list[Point] = Field(default_factory=list)  # of a noisy one
    baseline: list[Point] = Field(default_factory=list)
    band: list[tuple[int, float, float]] = Field(default_factory=list)  # what would have agreed
    limits: list[float] = Field(default_factory=list)
    holes: list[tuple[int, int]] = Field(default_factory=list)  # the first and last step of values that are not finite
    restarts: list[int] = Field(default_factory=list)
    breach: tuple[str, int] | None = None  # a rule and a step, for a metric whose finding is folded into another's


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

    rule: str | None = None  # without one, they are the run's first and last
    before: list[Quote]
    after: list[Quote]


class Figures(_Model):
    plots: list[Plot] = Field(default_factory=list)
    saves: list[int] = Field(default_factory=list)  # their steps
    unplotted: list[str] = Field(default_factory=list)  # the names of the other metrics
    grids: list[Grid] = Field(default_factory=list)
    spans: list[Spans] = Field(default_factory=list)
    gap_plots: list[Plot] = Field(default_factory=list)
    gap_bars: list[Bars] = Field(default_factory=list)
    contrasts: list[Contrast] = Field(default_factory=list)
