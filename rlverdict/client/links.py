"""Where a browser finds an output: under the address at which `serve` shows its root."""

from __future__ import annotations

import os
from urllib.parse import quote

from rlverdict.store import locations

SETTING = "RLVERDICT_REPORTS_URL"


def address(output: str, root: str | None) -> str | None:
    base, path = os.environ.get(SETTING), root and locations.relative(output, root)
    is_shown = locations.name(locations.parent(output) or "") == locations.OUT_FOLDER
    return f"{base.rstrip('/')}/{quote(path)}" if base and path and is_shown else None
