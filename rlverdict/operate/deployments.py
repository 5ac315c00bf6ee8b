"""The process that registers `serve`'s two deployments and runs them. deployments/prefect.yaml has the same two."""

from __future__ import annotations

import asyncio
import json
import sys
from contextlib import suppress
from typing import Any

from prefect import get_client
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.events import DeploymentEventTrigger
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from rlverdict.client.notification import COMPLETED, RESOURCE_PREFIX
from rlverdict.flows.check import check_trial
from rlverdict.flows.sweep import sweep_store
from rlverdict.operate.service import Service

# An event sets these two parameters and no other, so it cannot widen the root.
TRIGGER: dict[str, Any] = {
    "expect": [COMPLETED],
    "match": {"prefect.resource.id": f"{RESOURCE_PREFIX}*"},
    "parameters": {"trial": "{{ event.payload.trial }}", "baseline": "{{ event.payload.baseline | default(none) }}"},
}


def run(service: Service, ready: int) -> None:
    """Writes a byte to the descriptor `ready` once the server will act on events."""
    shared = {"root": service.root, "policy": service.policy}
    on_completion = check_trial.to_deployment(
        service.name,
        parameters={**shared, "keep_baselines": True},
        triggers=[DeploymentEventTrigger(name=f"rlverdict-{service.name}-on-completion", **TRIGGER)],
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    scheduled = sweep_store.to_deployment(
        service.name,
        interval=service.interval,
        parameters={**shared, "quiet_seconds": service.quiet_seconds, "concurrency": service.concurrency},
        concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    runner: Any = Runner(name=f"rlverdict-{service.name}", limit=service.concurrency + 1, pause_on_shutdown=True)
    runner.add_deployment(on_completion)
    sweep_id = runner.add_deployment(scheduled)
    with get_client(sync_client=True) as client:  # for what finished while nothing was serving
        client.create_flow_run_from_deployment(sweep_id, name="sweep")
    with open(ready, "wb") as pipe:
        pipe.write(b"1")
    with suppress(KeyboardInterrupt, TerminationSignal):
        asyncio.run(runner.start())


if __name__ == "__main__":
    run(Service(**json.loads(sys.argv[1])), int(sys.argv[2]))
