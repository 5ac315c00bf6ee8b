"""Where a browser finds an output: under the address at which `serve` shows its root."""

from __future__ import annotations

import os
from urllib.parse import quote

from rlverdict.store import locations

SETTING = "RLVERDICT_REPORTS_URL"
SERVED_ROOT = "RLVERDICT_SERVED_ROOT"  # `serve` sets it for its runs
OF_VERDICT = "verdict"  # the query by which a link names the verdict that it was made for


def served_root() -> str | None:
    return os.environ.get(SERVED_ROOT)


def address(output: str, root: str | None, fingerprint: str | None = None) -> str | None:
    base, path = os.environ.get(SETTING), root and locations.relative(output, served_root() or root)
    is_shown = locations.name(locations.parent(output) or "") == locations.OUT_FOLDER
    query = f"?{OF_VERDICT}={fingerprint}" if fingerprint else ""
    return f"{base.rstrip('/')}/{quote(path)}{query}" if base and path and is_shown else None
