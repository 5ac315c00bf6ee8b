"""`serve`'s two deployments. deployments/prefect.yaml has the same two."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from prefect import get_client
from prefect.events import DeploymentEventTrigger
from prefect.exceptions import ObjectNotFound
from prefect.types.entrypoint import EntrypointType

from rlverdict.client.notification import COMPLETED, RESOURCE_PREFIX
from rlverdict.flows.check import check_trial
from rlverdict.flows.sweep import SERVED_BY, sweep_store
from rlverdict.serve.service import Service

# An event sets these two parameters and no other, so it cannot widen the root.
TRIGGER: dict[str, Any] = {
    "expect": [COMPLETED],
    "match": {"prefect.resource.id": f"{RESOURCE_PREFIX}*"},
    "parameters": {"trial": "{{ event.payload.trial }}", "baseline": "{{ event.payload.baseline | default(none) }}"},
}


def register(service: Service) -> None:
    shared, served = {"root": service.root, "policy": service.policy}, [SERVED_BY + service.name]
    on_completion: Any = check_trial.to_deployment(
        service.name,
        parameters={**shared, "keep_baselines": True},
        tags=served,
        triggers=[DeploymentEventTrigger(name=f"rlverdict-{service.name}-on-completion", **TRIGGER)],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    scheduled: Any = sweep_store.to_deployment(
        service.name,
        interval=service.interval,
        parameters={**shared, "quiet_seconds": service.quiet_seconds, "concurrency": service.concurrency},
        tags=served,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    on_completion.apply()
    # The runner starts one sweep at a time. An earlier release left that to a slot, which a stop could leave taken.
    sweeps = scheduled.apply()
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        client.delete_global_concurrency_limit_by_name(f"deployment:{sweeps}")
