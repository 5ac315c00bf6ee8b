"""Trying again: after a transient storage error, and afresh after the inputs have changed."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from rlverdict import settings
from rlverdict.errors import InputsChangedError, TransientStoreError

P = ParamSpec("P")
T = TypeVar("T")
_ROUNDS = 3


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
    for delay in settings.retry_delays():
        try:
            return step(*args, **kwargs)
        except TransientStoreError:
            time.sleep(delay)
    return step(*args, **kwargs)
