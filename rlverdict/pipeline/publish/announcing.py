"""Sending each of a trial's events at least once. The store, and not Prefect, remembers which have gone."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from rlverdict.client import delivery, links
from rlverdict.client.notification import Event
from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError
from rlverdict.model.text import printable
from rlverdict.model.verdict import Verdict
from rlverdict.pipeline.plan.outputs import ANNOUNCED, is_default
from rlverdict.store import locations, store_for
from rlverdict.store.view import View

_REMEMBERED, _SERVERS = 1000, 20


class _Record(msgspec.Struct, omit_defaults=True):
    rlverdict_events: list[str]
    shown: dict[str, str] = {}  # by server, the event of the verdict that its newest run shows; the latest last


def _record(out: str, view: View) -> _Record | None:
    """None if the file is somebody else's, or damaged."""
    try:
        data = view.read(locations.join(out, ANNOUNCED), limits.SETTINGS_BYTES)
        return msgspec.json.decode(data, type=_Record) if data else _Record([])
    except (UnreadableError, msgspec.MsgspecError):
        return None


def announced(out: str, view: View) -> list[str]:
    return record.rlverdict_events if (record := _record(out, view)) else []


def servers_showing(event: Event, out: str, view: View) -> list[str]:
    shown = record.shown if (record := _record(out, view)) else {}
    return [server for server, newest in shown.items() if newest == event.id]


def of_verdict(verdict: Verdict, out: str, root: str | None) -> Event:
    cause = verdict.first_cause
    content = payload(verdict.trial.url, verdict.status, verdict.headline, cause.rule if cause else None, out, root)
    content["link"] = link_of(verdict, out, root)
    return Event.about(
        verdict.trial.url, f"rlverdict.verdict.{verdict.status}", f"{verdict.fingerprint}#{verdict.status}", content
    )


def payload(trial: str, status: str, headline: str, rule: str | None, out: str, root: str | None) -> dict[str, object]:
    report = locations.join(out, "report.html")
    facts = {"trial": trial, "status": status, "headline": printable(headline), "rule": rule}
    return {**facts, "report": report, "link": links.address(report, root)}


def announce(api: str, out: str, events: Sequence[Event]) -> None:
    """Those that have not gone yet."""
    sent = announced(out, View()) if events else []
    if new := [event for event in events if event.id not in sent]:
        delivery.send(api, new)
        delivery.confirm(api, new)
        remember(out, new)


def remember(out: str, events: Sequence[Event], shown_on: str | None = None) -> None:
    """`shown_on` is a server whose newest run of the trial now shows the verdict of the first event."""
    if (before := _record(out, View())) is None and not is_default(out):
        return
    sent, shown = (before.rlverdict_events, before.shown) if before else ([], {})
    if shown_on:
        others = [each for each in shown.items() if each[0] != shown_on]
        shown = dict([*others, (shown_on, events[0].id)][-_SERVERS:])
    after = _Record([*sent, *(event.id for event in events if event.id not in sent)][-_REMEMBERED:], shown)
    if after != before:
        store_for(out).write(locations.join(out, ANNOUNCED), msgspec.json.encode(after))


def link_of(verdict: Verdict, out: str, root: str | None) -> str | None:
    """To its report. A live one is meant to change."""
    return links.address(locations.join(out, "report.html"), root, None if verdict.live else verdict.fingerprint)
