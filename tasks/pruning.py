"""Removing cache entries that are old. One that is needed again is computed again."""

from __future__ import annotations

import os
import re
import time

from prefect.settings import get_current_settings

from rlverdict.model.errors import UsageError
from rlverdict.store import locations, store_for

_ENTRY = re.compile(r"rlverdict-[0-9a-f]{32}")


def prune() -> int:
    """Returns how many were removed."""
    text = os.environ.get("RLVERDICT_CACHE_DAYS", "14")
    if not text.isdecimal():
        raise UsageError(f"RLVERDICT_CACHE_DAYS is {text!r}; give a number of days, or 0 to keep everything.")
    folder = locations.normal(os.environ.get("RLVERDICT_CACHE") or get_current_settings().results.local_storage_path)
    store, oldest = store_for(folder), time.time() - int(text) * 86400
    entries = store.walk(folder) if int(text) else None
    old = [entry.path for entry in entries or () if _ENTRY.fullmatch(entry.path) and entry.modified < oldest]
    for path in old:
        store.remove(locations.join(folder, path))
    return len(old)
