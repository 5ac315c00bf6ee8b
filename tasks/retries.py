"""Which failures are worth another try."""

from __future__ import annotations

from typing import Any

from prefect import State

from rlverdict.model.errors import TransientStoreError
from rlverdict.store.retry import retry_delays


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    """Never a bad input or a denied access: those would fail the same way again."""
    return isinstance(state.result(raise_on_failure=False), TransientStoreError)


def on_storage_errors() -> dict[str, Any]:
    delays = retry_delays()
    return {
        "retries": len(delays),
        "retry_delay_seconds": delays or None,
        "retry_jitter_factor": 0.2,
        "retry_condition_fn": _is_transient,
    }
