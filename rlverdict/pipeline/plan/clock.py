"""When a trial ran, before it has been read: its baseline may be the trial before it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from rlverdict.formats import candidates, registry
from rlverdict.model import limits
from rlverdict.model.errors import InputsChangedError
from rlverdict.model.text import natural
from rlverdict.pipeline.plan.inputs import Inputs
from rlverdict.pipeline.plan.stored import stored_verdict, verdict_url
from rlverdict.store import Blob, Entry, store_for
from rlverdict.store.view import View
from rlverdict.trial.identity import started

_FILES = 8  # of each kind


def time_of(trial: Inputs, view: View) -> float | None:
    """From its stored verdict if that is of these files, else from the start of a few of them."""
    stored = stored_verdict(verdict_url(trial.url), view)
    if stored and stored.trial_fingerprint == trial.fingerprint:
        return stored.trial.time

    def heads(entries: Iterable[Entry]) -> Iterator[Blob]:
        blobs = store_for(trial.folder).open_each(
            trial.folder, (entry.head(limits.LOG_HEAD_BYTES) for entry in entries)
        )
        return (replace(blob, local_path=None) for blob in blobs)

    scans = []
    for kind in ("events", "metrics", "other"):
        entries = sorted((e for unit in trial.of(kind) for e in unit.entries), key=lambda e: natural(e.path))[:_FILES]
        with suppress(InputsChangedError):
            scans.append(candidates.scan(entries, heads) if kind == "other" else registry.scan(kind, heads(entries)))
    return started(scans) or trial.modified
