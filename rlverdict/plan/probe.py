"""Whether some files hold evidence, for the few folders of a sweep whose files' names do not tell."""

from __future__ import annotations

from contextlib import suppress

from rlverdict.errors import InputsChangedError
from rlverdict.formats import registry
from rlverdict.store import Entry, store_for

_FILES = 32
_HEAD = 1 << 16


def holds_evidence(folder: str, entries: list[Entry]) -> bool:
    known = [(kind, entry) for entry in entries if (kind := registry.known_kind(entry.path))]
    for kind, entry in known[:_FILES]:
        if kind not in ("events", "metrics") or entry.size > _HEAD:
            return True
        with suppress(InputsChangedError):
            scan = registry.scan(kind, store_for(folder).open_each(folder, [entry.head(_HEAD)]))
            if scan.events or any(file.blocks for file in scan.metric_files):
                return True
    return False
