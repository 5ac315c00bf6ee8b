"""Sending each of a trial's events at least once. The store, and not Prefect, remembers which have gone."""

from __future__ import annotations

import json
from collections.abc import Sequence

import msgspec

from rlverdict.client.notification import Event
from rlverdict.errors import UnreadableError
from rlverdict.evidence import limits
from rlverdict.plan.outputs import ANNOUNCED, is_default
from rlverdict.store import locations, store_for
from rlverdict.store.view import View

_REMEMBERED = 1000


class _Record(msgspec.Struct):
    rlverdict_events: list[str]


def announced(out: str, view: View) -> list[str] | None:
    """None if the file is somebody else's, or damaged."""
    try:
        data = view.read(locations.join(out, ANNOUNCED), limits.SETTINGS_BYTES)
        return msgspec.json.decode(data, type=_Record).rlverdict_events if data else []
    except (UnreadableError, msgspec.MsgspecError):
        return None


def announce(api: str, out: str, events: Sequence[Event]) -> None:
    sent = announced(out, View()) if events else []
    if new := [event for event in events if event.id not in (sent or ())]:
        for event in new:
            event.send(api)
        if sent is not None or is_default(out):
            ids = [*(sent or ()), *(event.id for event in new)][-_REMEMBERED:]
            store_for(out).write(locations.join(out, ANNOUNCED), json.dumps({"rlverdict_events": ids}).encode())
