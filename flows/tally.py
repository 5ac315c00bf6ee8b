"""How many task runs this process's flow runs have started, so that it can wait for their history."""

from __future__ import annotations

from collections import Counter
from typing import Any, TypeVar

from prefect.runtime import flow_run

T = TypeVar("T", bound=Any)
TASK_RUNS: Counter[str] = Counter()  # by flow run


def tallied(task: T) -> T:
    """Wrap each call or submission of a task in this."""
    TASK_RUNS[flow_run.id] += 1
    return task
