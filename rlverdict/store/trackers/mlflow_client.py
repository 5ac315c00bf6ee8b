"""An MLflow server, or any store that MLflow's client opens."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from rlverdict.model.errors import DeniedError, TransientStoreError, UsageError
from rlverdict.store import locations
from rlverdict.store.trackers.run import TrackedRun

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")  # each read is retried as any store's is
_RUN = re.compile(r"/[0-9a-f]{32}$")
_OF_A_SERVER = re.compile(r"mlflow\+(https?://[^/]+.*?)(?:/(\d+))?")


class _MLflow:
    name = "MLflow"

    def is_a_run(self, url: str) -> bool:
        return bool(_RUN.search(url))

    def run(self, url: str) -> TrackedRun | None:
        folder, _, identity = url.rpartition("/")
        with _opened(folder) as (client, _):
            run = client.get_run(identity)
            return None if run.info.lifecycle_stage == "deleted" else _tracked(client, run, folder)
        return None

    def runs(self, url: str) -> list[TrackedRun] | None:
        with _opened(url) as (client, experiment):
            if experiment is None:
                ids = [each.experiment_id for each in _paged(client.search_experiments)]
                runs = _paged(partial(client.search_runs, ids))
                return [_tracked(client, run, f"{url}/{run.info.experiment_id}") for run in runs]
            found = client.get_experiment_by_name(experiment) or client.get_experiment_by_name(f"/{experiment}")
            if found := found or (experiment.isdecimal() and client.get_experiment(experiment)):
                return [
                    _tracked(client, run, url) for run in _paged(partial(client.search_runs, [found.experiment_id]))
                ]
        return None


TRACKER = _MLflow()


@contextmanager
def _opened(url: str) -> Iterator[tuple[Any, str | None]]:
    """The client, and the experiment if the address has one. What does not exist ends the block quietly."""
    if match := _OF_A_SERVER.fullmatch(url):
        uri, experiment = match[1], match[2]
    else:
        uri, experiment = os.environ.get("MLFLOW_TRACKING_URI", ""), url.removeprefix("mlflow://")
        is_local = locations.scheme(uri) in ("", "file", "sqlite") and not uri.startswith("databricks")
        if not uri or (is_local and not os.path.exists(locations.normal(uri))):  # the client would create a store
            raise UsageError(f"For {url}, MLFLOW_TRACKING_URI must name a server, or a store that exists.")
    try:
        yield MlflowClient(uri), experiment
    except MlflowException as error:
        status = error.get_http_status_code()
        if status in (401, 403):
            raise DeniedError(f"MLflow denies access to {url}. Set the credentials of its client.") from None
        if status >= 500 or status == 429:
            raise TransientStoreError(f"Could not reach MLflow for {url}.") from None
        if status != 404:
            raise


def _paged(search: Callable[..., Any]) -> Iterator[Any]:
    page = search()
    yield from page
    while page.token:
        yield from (page := search(page_token=page.token))


def _tracked(client: Any, run: Any, folder: str) -> TrackedRun:
    info, latest = run.info, sorted((m.key, m.step, m.timestamp) for m in run.data.to_proto().metrics)

    def history() -> Iterator[dict[str, Any]]:
        """The client pages through each metric in full. The page's own call would give a sample."""
        points = (point for name in run.data.metrics for point in client.get_metric_history(info.run_id, name))
        in_order = sorted(((each.timestamp, each.step, each.key, each.value) for each in points), key=lambda p: p[:3])
        for (time, step), together in groupby(in_order, key=lambda point: point[:2]):
            yield {"time": time, "step": step, "values": [point[2:] for point in together]}

    def progress() -> object:
        """The latest points hide one that was added at an earlier step. A running run is read anew at its end."""
        logged = 0 if is_running else sum(len(client.get_metric_history(info.run_id, name)) for name, _, _ in latest)
        return latest, logged, sorted(run.data.params.items())

    is_running = info.status in ("RUNNING", "SCHEDULED")
    modified = max(info.start_time or 0, info.end_time or 0, *(time for _, _, time in latest)) / 1000
    return TrackedRun(
        info.run_id,
        info.run_name or info.run_id,
        f"{folder}/{info.run_id}",
        info.status,
        is_running,
        modified,
        progress,
        lambda: run.data.params,
        history,
    )
