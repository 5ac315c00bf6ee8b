"""A W&B server."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import wandb

from rlverdict.model.errors import DeniedError, TransientStoreError, UnreadableError, UsageError
from rlverdict.store.trackers.run import TrackedRun

os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
os.environ.setdefault("WANDB_SILENT", "true")
_SECONDS = 60


class _Wandb:
    name = "W&B"

    def is_a_run(self, url: str) -> bool:
        return _path(url).count("/") == 2

    def run(self, url: str) -> TrackedRun | None:
        with _opened(url) as api:
            return _tracked(api.run(_path(url)), url.rpartition("/")[0])
        return None

    def runs(self, url: str) -> list[TrackedRun] | None:
        if self.is_a_run(url):
            return None
        with _opened(url) as api:
            return [_tracked(run, url) for run in api.runs(_path(url), lazy=False)]
        return None


TRACKER = _Wandb()


def _path(url: str) -> str:
    if (path := url.removeprefix("wandb://")).count("/") not in (1, 2):
        raise UsageError(f"{url} is neither wandb://ENTITY/PROJECT nor wandb://ENTITY/PROJECT/RUN.")
    return path


@contextmanager
def _opened(url: str) -> Iterator[Any]:
    """What does not exist ends the block quietly. The client tells that only by its words."""
    try:
        yield wandb.Api(timeout=_SECONDS)
    except (wandb.errors.AuthenticationError, wandb.errors.UsageError):
        raise DeniedError(f"W&B denies access to {url}. Set WANDB_API_KEY, or run `wandb login`.") from None
    except (ValueError, wandb.errors.CommError) as error:
        if "Could not find" not in str(error):
            raise TransientStoreError(f"Could not read {url} from W&B ({type(error).__name__}).") from None


def _tracked(run: Any, project: str) -> TrackedRun:
    def history() -> Iterator[dict[str, Any]]:
        """`history()` gives a sample; and `scan_history()` with keys, only the rows that have them all."""
        reached, last = -1, run.lastHistoryStep
        for row in run.scan_history(use_cache=False):
            reached = max(reached, row.get("_step", -1))
            yield row
        if reached < last:
            raise UnreadableError(f"W&B gave its rows up to {reached}, of {last}")

    def settings() -> dict[str, Any]:
        return {**run.config, **({"commit": run.commit} if run.commit else {})}

    def progress() -> object:
        return run.history_line_count, sorted(run.config.items())

    heard = datetime.fromisoformat(run.heartbeat_at or run.created_at)
    modified = heard.replace(tzinfo=heard.tzinfo or UTC).timestamp()
    is_running = run.state in ("running", "pending", "preempting")
    return TrackedRun(
        run.id, run.name or run.id, f"{project}/{run.id}", run.state, is_running, modified, progress, settings, history
    )
