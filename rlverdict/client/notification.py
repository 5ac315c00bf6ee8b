"""The event that says that a job has finished."""

from __future__ import annotations

import os
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from rlverdict.client import server
from rlverdict.errors import UsageError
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

    def send(self, api: str) -> None:
        head = {"id": self.id, "occurred": datetime.now(UTC).isoformat(), "event": self.name}
        server.request(api, "/events", [{**head, "resource": resource_of(self.trial), "payload": self.payload}])


def notify(trial: str, baselines: Sequence[str] = ()) -> str:
    """Returns the trial's normal URL."""
    url, others = locations.normal(trial), [locations.normal(baseline) for baseline in baselines]
    if not locations.scheme(url) and not os.path.exists(url):
        raise UsageError(f"The trial {url} does not exist.")
    payload = {"trial": url} | ({"baseline": others if others[1:] else others[0]} if others else {})
    try:
        Event(str(uuid.uuid4()), COMPLETED, url, payload).send(server.configured_api() or server.DEFAULT_API)
    except server.ServerError as error:
        raise server.ServerError(f"{error} The next sweep will catch the trial.") from None
    return url
