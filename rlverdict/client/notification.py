"""The event that says that a job has finished."""

from __future__ import annotations

import os
import uuid
from collections.abc import Sequence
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


def notify(trial: str, baselines: Sequence[str] = ()) -> str:
    """Returns the trial's normal URL."""
    url, others = locations.normal(trial), [locations.normal(baseline) for baseline in baselines]
    if not locations.scheme(url) and not os.path.exists(url):
        raise UsageError(f"The trial {url} does not exist.")
    event = {
        "id": str(uuid.uuid4()),
        "occurred": datetime.now(UTC).isoformat(),
        "event": COMPLETED,
        "resource": resource_of(url),
        "payload": {"trial": url} | ({"baseline": others if others[1:] else others[0]} if others else {}),
    }
    try:
        server.request(server.configured_api() or server.DEFAULT_API, "/events", [event])
    except server.ServerError as error:
        raise server.ServerError(f"{error} The next sweep will catch the trial.") from None
    return url
