"""`serve`'s flow runs, through the server's plain API. The runner forks, so it may not start Prefect's threads."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from rlverdict.client import requests, server
from rlverdict.client.notification import COMPLETED
from rlverdict.flows.sweep import SERVED_BY
from rlverdict.model.errors import StoreError
from rlverdict.serve.service import Service

Run = dict[str, Any]
_UNFINISHED = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}


class FlowRuns:
    def __init__(self, api: str, service: Service) -> None:
        self._api, self._service = api, service
        self.checks, self.sweeps = (
            self._call(f"/deployments/name/rlverdict-{flow}/{service.name}")["id"] for flow in ("check", "sweep")
        )

    def due(self, deployment: str) -> list[Run]:
        now = datetime.now(UTC).isoformat()
        found: list[Run] = self._call(
            "/deployments/get_scheduled_flow_runs",
            {"deployment_ids": [deployment], "scheduled_before": now, "limit": 50},
        )
        return found

    def add_sweep(self) -> None:
        self._call(f"/deployments/{self.sweeps}/create_flow_run", {"name": "sweep"})

    def claim(self, run: Run) -> bool:
        return bool(
            self._call(f"/flow_runs/{run['id']}/set_state", {"state": {"type": "PENDING"}})["status"] == "ACCEPT"
        )

    def discard(self, run: Run) -> None:
        server.request(self._api, f"/flow_runs/{run['id']}", method="DELETE")

    def unfinished(self) -> list[Run]:
        """Of the two deployments, and those that their sweeps started."""
        own = (
            {"deployment_id": {"any_": [self.checks, self.sweeps]}},
            {"tags": {"all_": [SERVED_BY + self._service.name]}},
        )
        found = (
            run
            for each in own
            for run in self._call("/flow_runs/filter", {"flow_runs": {**each, "state": _UNFINISHED}})
        )
        return list({run["id"]: run for run in found}.values())

    def end(self, run: Run) -> None:
        """Its process is gone. Unless a person cancelled it, what it was asked stays owed."""
        state = {"type": "CANCELLED", "message": "Cancelled."}
        if run["state_type"] != "CANCELLING":
            state = {
                "type": "CRASHED",
                "name": "Interrupted",
                "message": "Its process ended. A sweep takes its work over.",
            }
            if run["deployment_id"] == self.checks and not (given := run["parameters"]).get("out"):
                asked = datetime.fromisoformat(run["expected_start_time"])
                with suppress(StoreError):
                    requests.record_within(
                        self._service.root, given.get("trial"), given.get("baseline"), asked, run["id"]
                    )
        of_run = {"flow_runs": {"id": {"any_": [run["id"]]}}, "task_runs": {"state": _UNFINISHED}}
        for task in self._call("/task_runs/filter", of_run):
            self._call(f"/task_runs/{task['id']}/set_state", {"state": state, "force": True})
        self._call(f"/flow_runs/{run['id']}/set_state", {"state": state, "force": True})

    def events_without_a_run(self, since: datetime) -> int:
        """Prefect gives an event up if its database is busy a few times in a row."""
        sent = {"event": {"name": [COMPLETED]}, "occurred": {"since": since.isoformat()}}
        started = {"deployment_id": {"any_": [self.checks]}, "expected_start_time": {"after_": since.isoformat()}}
        events = self._call("/events/filter", {"filter": sent, "limit": 1})["total"]
        return max(0, int(events - self._call("/flow_runs/count", {"flow_runs": started})))

    def read(self, identity: str) -> Run:
        run: Run = self._call(f"/flow_runs/{identity}")
        return run

    def _call(self, path: str, body: object = None) -> Any:
        return server.request(self._api, path, body)
