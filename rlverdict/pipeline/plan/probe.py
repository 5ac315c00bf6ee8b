"""Whether some files hold evidence, for the few folders of a sweep whose files' names do not tell."""

from __future__ import annotations

from contextlib import suppress

from rlverdict.formats import candidates, registry
from rlverdict.model import limits
from rlverdict.model.errors import InputsChangedError, UnreadableError
from rlverdict.store import Entry, store_for

_FILES = 32


def holds_evidence(folder: str, entries: list[Entry]) -> bool:
    known = [(kind, entry) for entry in entries if (kind := registry.known_kind(entry.path)) and kind != "settings"]
    for kind, entry in known[:_FILES]:
        if kind not in ("events", "metrics") or entry.size > limits.HEAD_BYTES:
            return True
        with suppress(InputsChangedError):
            scan = registry.scan(kind, store_for(folder).open_each(folder, [entry.head(limits.HEAD_BYTES)]))
            if scan.events or any(file.blocks for file in scan.metric_files):
                return True
    unknown = [entry for entry in entries if candidates.is_candidate(entry) and not registry.known_kind(entry.path)]
    with suppress(InputsChangedError, UnreadableError):
        for blob in store_for(folder).open_each(folder, [entry.head(limits.HEAD_BYTES) for entry in unknown[:_FILES]]):
            if registry.recognised(blob.path, b"".join(blob.chunks)):
                return True
    return False
