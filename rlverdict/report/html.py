"""report.html and a sweep's index: single files that need no script and no network."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from rlverdict.checks.outcome import ABSENT, FAULTY, PASSED, UNJUDGED, Contrast, Figures
from rlverdict.checks.registry import RULES
from rlverdict.policy import Policy
from rlverdict.report import charts, story
from rlverdict.report.sweep_table import SweepTable
from rlverdict.verdict import Finding, Verdict
from rlverdict.words import number, printable, shorten, span

_ENTRIES = 300
_DIFFERENCES = 500
_STATES = {
    PASSED: ("ok", "as expected"),
    FAULTY: ("bad", "fault"),
    UNJUDGED: ("open", "not judged in full"),
    ABSENT: ("out", "not running"),
}


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"number": number, "prose": _prose, "shorten": shorten}
    environment.globals |= {"signs": story.SIGNS, "frame": charts, "span": span, "states": _STATES}
    return environment


def report(verdict: Verdict, figures: Figures) -> str:
    entries, cut = story.entries(verdict, _ENTRIES)
    return (
        _templates()
        .get_template("report.html.j2")
        .render(
            verdict=verdict,
            story=story,
            entries=entries,
            cut=cut,
            rules={f.rule: dict(story.explanation(RULES[f.rule])) for f in verdict.findings},
            charts=charts.metric_charts(verdict, figures),
            grids=list(map(charts.grid_view, figures.grids)),
            spans=list(map(charts.span_chart, figures.spans)),
            contrasts=_contrasts(verdict, figures),
            gap_charts=charts.gap_charts(verdict, figures),
            gap_bars=figures.gap_bars,
            differences=verdict.differences[:_DIFFERENCES],
            policy=list(_settings(verdict.policy, Policy().model_dump(mode="json"))),
        )
    )


def _contrasts(verdict: Verdict, figures: Figures) -> list[tuple[Finding | None, Contrast]]:
    """Those of the findings that stand, in their order; or else the run's first and last samples."""
    found: list[tuple[Finding | None, Contrast]] = [
        (finding, contrast)
        for finding in verdict.findings
        for contrast in figures.contrasts
        if contrast.rule and finding.quotes == contrast.after
    ]
    once = {id(finding): (finding, contrast) for finding, contrast in found}
    return list(once.values()) or [(None, contrast) for contrast in figures.contrasts if not contrast.rule]


def index(table: SweepTable) -> str:
    return _templates().get_template("index.html.j2").render(table=table)


def image(chart: charts.Chart) -> str:
    """A chart as an SVG file of its own."""
    return _templates().get_template("image.svg.j2").render(chart=chart)


def _prose(text: str) -> Markup:
    """The catalogue's own text, whose backticks mark code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _settings(policy: dict[str, Any], defaults: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str, bool]]:
    """Each key that has a value, and whether that is not the default."""
    for key, value in policy.items():
        if isinstance(value, dict):
            yield from _settings(value, defaults.get(key, {}), f"{prefix}{key}.")
        elif value not in (None, []):
            yield (prefix + key, shorten(json.dumps(value, ensure_ascii=False), 2000), value != defaults.get(key))
