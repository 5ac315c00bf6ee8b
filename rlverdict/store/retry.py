"""Trying again: after a transient storage error, and afresh after the inputs have changed.

The recorder uses this where no retry library is installed.
"""

from __future__ import annotations

import os
import random
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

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
    return _trying(lambda: step(*args, **kwargs), TransientStoreError, retry_delays())


def despite_conflicts(write: Callable[[], T]) -> T:
    """Several checks may write one file at the same moment."""
    return _trying(write, WriteConflictError, [random.uniform(0, 0.5) for _ in range(_CONFLICTS - 1)])


def until_stable(round_: Callable[[], T]) -> T:
    """A round plans, reads and publishes. One that saw two versions of the inputs gives no verdict."""
    try:
        return _trying(round_, InputsChangedError, [0] * (_ROUNDS - 1))
    except InputsChangedError as error:
        raise InputsChangedError(f"{error} That happened {_ROUNDS} times; is the job still running?") from None


def _trying(step: Callable[[], T], error: type[Exception], delays: list[float]) -> T:
    for delay in delays:
        try:
            return step()
        except error:
            time.sleep(delay)
    return step()
