"""Waiting until a server has dealt with some events. Until then they are only in its memory."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from rlverdict.client import server
from rlverdict.client.notification import Event

_STORING_SECONDS, _ACTING_SECONDS = 60, 10
_AT_ONCE = 50


def send(api: str, events: Sequence[Event]) -> None:
    for start in range(0, len(events), _AT_ONCE):
        server.request(api, "/events", [event.as_json() for event in events[start : start + _AT_ONCE]])


def confirm(api: str, events: Sequence[Event]) -> None:
    """Raises unless the server stores them all. An automation that expects one is given time to act on it."""
    for start in range(0, len(events), _AT_ONCE):
        ids = [event.id for event in events[start : start + _AT_ONCE]]
        if not _are_there(api, {"id": {"id": ids}}, len(ids), _STORING_SECONDS):
            raise server.ServerError(f"The Prefect server at {api} has not stored the event of {events[start].trial}.")
    automations = server.request(api, "/automations/filter", {}) if events else []
    expected = [name for each in automations if each.get("enabled") for name in each["trigger"].get("expect", ())]
    if awaited := [event for event in events if any(fnmatchcase(event.name, name) for name in expected)]:
        actions = {
            "event": {"name": ["prefect.automation.action.executed", "prefect.automation.action.failed"]},
            "related": {"id": [f"prefect.event.{event.id}" for event in awaited]},
        }
        _are_there(api, actions, len(awaited), _ACTING_SECONDS)


def _are_there(api: str, criteria: Mapping[str, object], count: int, seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while server.request(api, "/events/filter", {"filter": criteria, "limit": 1})["total"] < count:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.3)
    return True
