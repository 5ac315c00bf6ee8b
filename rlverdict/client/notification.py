"""The event that says that a job has finished."""

from __future__ import annotations

import logging
import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from rlverdict.client import requests, server
from rlverdict.model.errors import RlverdictError, UsageError
from rlverdict.store import locations
from rlverdict.store.digest import slug

COMPLETED = "rlverdict.trial.completed"
RESOURCE_PREFIX = "rlverdict.trial."


def resource_of(trial: str) -> dict[str, str]:
    return {
        "prefect.resource.id": RESOURCE_PREFIX + slug(trial),
        "prefect.resource.name": "/".join(trial.split("/")[-2:]),
    }


@dataclass(frozen=True)
class Event:
    id: str
    name: str
    trial: str
    payload: Mapping[str, object]

    @classmethod
    def about(cls, trial: str, name: str, identity: str, payload: Mapping[str, object]) -> Event:
        """The same `identity` gives the same id, so an automation acts once on an event that came twice."""
        return cls(str(uuid.uuid5(uuid.NAMESPACE_URL, f"{trial}#{identity}")), name, trial, payload)

    def as_json(self, occurred: datetime | None = None) -> dict[str, object]:
        head = {"id": self.id, "occurred": (occurred or datetime.now(UTC)).isoformat(), "event": self.name}
        return {**head, "resource": resource_of(self.trial), "payload": self.payload}


def notify(trial: str, baselines: Sequence[str] = ()) -> str:
    """Leave the request in the trial, and tell the server. Returns the trial's normal URL."""
    url, others = locations.normal(trial), [locations.normal(baseline) for baseline in baselines]
    if not locations.scheme(url) and not os.path.exists(url):
        raise UsageError(f"The trial {url} does not exist.")
    payload = {"trial": url} | ({"baseline": others if len(others) > 1 else others[0]} if others else {})
    event, now = Event(str(uuid.uuid4()), COMPLETED, url, payload), datetime.now(UTC)
    outlook = "The request is stored, and the next sweep will catch the trial."
    try:
        requests.record(url, others, now, event.id)
    except (RlverdictError, ImportError) as error:
        logging.getLogger("rlverdict").warning("rlverdict: The request could not be stored in the trial. %s", error)
        outlook = f"The next sweep will catch the trial{', but without this baseline' if others else ''}."
    try:
        server.request(server.configured_api() or server.DEFAULT_API, "/events", [event.as_json(now)])
    except server.ServerError as error:
        raise server.ServerError(f"{error} {outlook}") from None
    return url
