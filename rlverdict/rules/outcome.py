"""What one check returns. It is cached, so it holds nothing that depends on `[rules]` or on waivers."""

from __future__ import annotations

import hashlib

from pydantic import BaseModel, ConfigDict, Field

from rlverdict.model.verdict import Difference, Finding, Incident, Quote, RoleTaken, Trend
from rlverdict.trial.holes import Hole, Missing

Point = tuple[int, float]
PASSED, ABSENT, UNJUDGED, FAULTY = ".", " ", "?", "x"  # a cell in a rollout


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
    unplotted: list[str] = Field(default_factory=list)  # the names of the other metrics
    grids: list[Grid] = Field(default_factory=list)
    spans: list[Spans] = Field(default_factory=list)
    gap_plots: list[Plot] = Field(default_factory=list)
    gap_bars: list[Bars] = Field(default_factory=list)
    contrasts: list[Contrast] = Field(default_factory=list)


class HoleId(_Model):
    """Equal for one hole, whichever check came upon it."""

    model_config = ConfigDict(frozen=True)

    what: Missing
    key: str

    @classmethod
    def of(cls, hole: Hole) -> HoleId:
        return cls(what=hole.what, key=hashlib.sha256(ascii(hole).encode()).hexdigest()[:16])


class Chapter(_Model):
    """A breach's part in one fault that has several symptoms."""

    story: str
    phrase: str
    is_hint: bool = False  # worth telling beside the others, but no finding of its own
    is_echo: bool = False  # the same thing under another metric's name, which `phrase` is


class Claim(_Model):
    """A finding, before the combining step has decided whether it stands."""

    finding: Finding
    reports: list[HoleId] = Field(default_factory=list)
    excused_by: list[HoleId] = Field(default_factory=list)
    chapter: Chapter | None = None


class Outcome(_Model):
    claims: list[Claim] = Field(default_factory=list)
    examined: dict[str, int] = Field(default_factory=dict)  # by rule
    crashed: bool = False  # in a rule, so the outcome is not worth caching
    roles: list[RoleTaken] = Field(default_factory=list)
    trainer: str | None = None
    trends: list[Trend] = Field(default_factory=list)
    coverage: dict[str, int] = Field(default_factory=dict)
    method: str | None = None
    notes: list[str] = Field(default_factory=list)
    incidents: list[Incident] = Field(default_factory=list)
    differences: list[Difference] = Field(default_factory=list)
    figures: Figures = Field(default_factory=Figures)
