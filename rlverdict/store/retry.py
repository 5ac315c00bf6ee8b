"""Trying again: after a transient storage error, and afresh after the inputs have changed."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from rlverdict.model.errors import InputsChangedError, TransientStoreError, UsageError

P = ParamSpec("P")
T = TypeVar("T")
_ROUNDS = 3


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


def until_stable(round_: Callable[[], T]) -> T:
    """A round plans, reads and publishes. One that saw two versions of the inputs gives no verdict."""
    left = _ROUNDS
    while True:
        try:
            return round_()
        except InputsChangedError as error:
            if not (left := left - 1):
                raise InputsChangedError(f"{error} That happened {_ROUNDS} times; is the job still running?") from None


def retrying(step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """What Prefect does for a task, for the callers that do without it."""
    for delay in retry_delays():
        try:
            return step(*args, **kwargs)
        except TransientStoreError:
            time.sleep(delay)
    return step(*args, **kwargs)
