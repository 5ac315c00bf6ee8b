"""What one check returns. It is cached, so it holds nothing that depends on `[rules]` or on waivers."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict, Field

from rlverdict.verdict import Difference, Finding, Incident

Point = tuple[int, float]
PASSED, ABSENT, UNJUDGED, FAULTY = ".", " ", "?", "x"  # a cell in a rollout


class _Model(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Plot(_Model):
    """A metric, thinned out to a size that a page can hold."""

    metric: str
    model: str | None
    trial: list[Point]
    baseline: list[Point] = Field(default_factory=list)
    band: list[tuple[int, float, float]] = Field(default_factory=list)  # what would have agreed
    limits: list[float] = Field(default_factory=list)


class Grid(_Model):
    model: str | None
    rollouts: list[int]
    cells: dict[int, str]  # a character for each rollout


class Spans(_Model):
    axis: str
    rows: list[tuple[int, int, int]]  # place, oldest version, newest version


class Figures(_Model):
    plots: list[Plot] = Field(default_factory=list)
    grids: list[Grid] = Field(default_factory=list)
    spans: list[Spans] = Field(default_factory=list)


class Outcome(_Model):
    findings: list[Finding] = Field(default_factory=list)
    explained: list[tuple[str, Finding]] = Field(default_factory=list)  # each with the rule of the gap behind it
    applied: list[str] = Field(default_factory=list)  # the rules that had something to judge
    hindered_by: list[str] = Field(default_factory=list)  # rules of other checks that report its missing evidence
    coverage: dict[str, int] = Field(default_factory=dict)
    method: str | None = None
    notes: list[str] = Field(default_factory=list)
    incidents: list[Incident] = Field(default_factory=list)
    differences: list[Difference] = Field(default_factory=list)
    figures: Figures = Field(default_factory=Figures)
