"""Sending each of a trial's events at least once. The store, and not Prefect, remembers which have gone."""

from __future__ import annotations

import json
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
    if new := [event for event in events if event.id not in (sent or ())]:
        delivery.send(api, new)
        delivery.confirm(api, new)
        remember(out, new)


def remember(out: str, events: Sequence[Event]) -> None:
    sent = announced(out, View())
    if (sent is not None or is_default(out)) and (
        new := [event.id for event in events if event.id not in (sent or ())]
    ):
        content = json.dumps({"rlverdict_events": [*(sent or ()), *new][-_REMEMBERED:]})
        store_for(out).write(locations.join(out, ANNOUNCED), content.encode())


def link_of(verdict: Verdict, out: str, root: str | None) -> str | None:
    """To its report. A live one is meant to change."""
    return links.address(locations.join(out, "report.html"), root, None if verdict.live else verdict.fingerprint)
