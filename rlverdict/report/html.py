"""report.html and a sweep's index: single files that need no script and no network."""

from __future__ import annotations

import json
import re
import shlex
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from rlverdict.model.finding import Finding
from rlverdict.model.phrases import counted, number, span
from rlverdict.model.text import natural, printable, shorten
from rlverdict.model.verdict import Verdict
from rlverdict.report import charts, wording
from rlverdict.report.sweep_table import SweepTable
from rlverdict.rules.catalogue import catalogue
from rlverdict.rules.figures import ABSENT, FAULTY, PASSED, UNJUDGED, Contrast, Figures

_ENTRIES = 300
_DIFFERENCES = 500
_NAMES = 3000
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
    environment.filters |= {"number": number, "shorten": shorten, "setting": wording.setting, "moment": wording.moment}
    environment.globals |= {
        "signs": wording.SIGNS,
        "frame": charts,
        "span": span,
        "states": _STATES,
        "counted": counted,
    }
    return environment


def compile_templates() -> None:
    for name in _templates().list_templates():
        _templates().get_template(name)


def report(verdict: Verdict, figures: Figures, index: str | None = None) -> str:
    """`index` is the way from the report to its root's index, if there is one."""
    (entries, cut), drawn = wording.entries(verdict, _ENTRIES), charts.metric_charts(verdict, figures)
    named = [*((chart.title, chart) for chart in drawn), *((name, None) for name in figures.unplotted[:_NAMES])]
    return (
        _templates()
        .get_template("report.html.j2")
        .render(
            verdict=verdict,
            wording=wording,
            entries=entries,
            cut=cut,
            rules={finding.rule: _explanation(finding, verdict) for finding in reversed(verdict.findings)},
            asks={name: check.asks for name, check in catalogue().checks.items()},
            index=index,
            charts=drawn,
            anchors={chart.anchor for chart in drawn},
            finder=sorted(named, key=lambda each: natural(each[0].lower())),
            unplotted=len(figures.unplotted),
            unlisted=len(figures.unplotted[_NAMES:]),
            grids=list(map(charts.grid_view, figures.grids)),
            spans=list(map(charts.span_chart, figures.spans)),
            contrasts=_contrasts(verdict, figures),
            gap_charts=charts.gap_charts(verdict, figures),
            gap_bars=figures.gap_bars,
            differences=verdict.differences[:_DIFFERENCES],
            policy=list(_settings(verdict.policy, catalogue().policy().model_dump(mode="json"))),
        )
    )


def _explanation(finding: Finding, verdict: Verdict) -> dict[str, Markup]:
    """With the command that a person can paste, in place of its pattern."""
    trial = printable(shlex.quote(verdict.trial.url))
    sample = printable(shlex.quote(str(finding.samples[0]))) if finding.samples else "N"

    def filled(text: str) -> Markup:
        return _prose(text).replace("TRIAL --sample N", f"{trial} --sample {sample}")

    return {heading: filled(text) for heading, text in wording.explanation(catalogue().rules[finding.rule])}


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


def index(table: SweepTable, packed: str) -> str:
    """`packed` is the table itself, which the next writer starts from."""
    parts = {"table": table, "experiments": table.experiments, "packed": packed, "wording": wording}
    return _templates().get_template("index.html.j2").render(**parts, now=time.time())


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
