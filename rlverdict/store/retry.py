"""Trying again: after a transient storage error, and afresh after the inputs have changed."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import tenacity

from rlverdict.model.errors import InputsChangedError, TransientStoreError, UsageError, WriteConflictError

P = ParamSpec("P")
T = TypeVar("T")
_ROUNDS, _CONFLICTS = 3, 12


def retry_delays() -> list[float]:
    """Seconds to wait before each new try of a task that met a transient storage error."""
    text = os.environ.get("RLVERDICT_RETRY_DELAYS", "1,2,4,8")
    try:
        delays = [float(part) for part in text.split(",") if part.strip()]
    except ValueError:
        delays = [-1]
    if len(delays) > 50 or not all(0 <= delay <= 86400 for delay in delays):
        raise UsageError(f"RLVERDICT_RETRY_DELAYS is {text!r}; give up to 50 waits in seconds, as in 1,2,4,8.")
    return delays


def retrying(step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """What Prefect does for a task, for the callers that do without it."""
    delays = retry_delays()
    pauses = tenacity.wait_chain(*map(tenacity.wait_fixed, [*delays, 0]))
    return _trying(TransientStoreError, len(delays) + 1, pauses)(step, *args, **kwargs)


def despite_conflicts(write: Callable[[], T]) -> T:
    """Several checks may write one file at the same moment."""
    return _trying(WriteConflictError, _CONFLICTS, tenacity.wait_random(0, 0.5))(write)


def until_stable(round_: Callable[[], T]) -> T:
    """A round plans, reads and publishes. One that saw two versions of the inputs gives no verdict."""
    try:
        return _trying(InputsChangedError, _ROUNDS, tenacity.wait_none())(round_)
    except InputsChangedError as error:
        raise InputsChangedError(f"{error} That happened {_ROUNDS} times; is the job still running?") from None


def _trying(error: type[Exception], tries: int, wait: tenacity.wait.wait_base) -> tenacity.Retrying:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(error), stop=tenacity.stop_after_attempt(tries), wait=wait, reraise=True
    )
