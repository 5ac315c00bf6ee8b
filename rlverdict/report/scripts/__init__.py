"""The pages' scripts. A page, and the server that shows it, lets only these run."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from pathlib import Path

from markupsafe import Markup

_FILES = {"report": ("uplot.min.js", "points.js", "drawing.js", "plots.js", "samples.js"), "index": ("index.js",)}


@cache
def script(page: str) -> Markup:
    licence = f"/*! uPlot\n{_text('uplot.LICENSE')}*/\n" if "uplot.min.js" in _FILES[page] else ""
    return Markup(licence + "\n".join(map(_text, _FILES[page])))


@cache
def content_policy() -> str:
    digests = (base64.b64encode(hashlib.sha256(script(page).encode()).digest()).decode() for page in _FILES)
    allowed = " ".join(f"'sha256-{each}'" for each in digests)
    return f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src {allowed}"


def _text(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
