"""Where tasks run: in threads, or on the Dask or Ray cluster that the environment names."""

from __future__ import annotations

import os
from typing import Any

from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from rlverdict.model.errors import UsageError


def workers() -> int:
    """How many tasks of one trial run at once."""
    text = os.environ.get("RLVERDICT_WORKERS", "4")
    if not text.isdecimal() or not int(text):
        raise UsageError(f"RLVERDICT_WORKERS is {text!r}; give a number above 0.")
    return int(text)


def task_runner() -> TaskRunner[Any]:
    engine, address = (os.environ.get("RLVERDICT_RUNNER", "threads"), os.environ.get("RLVERDICT_RUNNER_ADDRESS"))
    if engine not in _ENGINES:
        raise UsageError(f"RLVERDICT_RUNNER is {engine!r}; give {', '.join(_ENGINES)}.")
    try:
        runner: TaskRunner[Any] = _ENGINES[engine](address or None)
    except ImportError:
        raise UsageError(f"RLVERDICT_RUNNER={engine} needs rlverdict's extra: pip install '.[{engine}]'.") from None
    return runner


def _threads(address: str | None) -> Any:
    return ThreadPoolTaskRunner(max_workers=workers())


def _dask(address: str | None) -> Any:
    from prefect_dask import DaskTaskRunner

    if address:
        return DaskTaskRunner(address=address)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    return DaskTaskRunner(cluster_kwargs={"n_workers": workers(), **local})


def _ray(address: str | None) -> Any:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if not address:
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # selects the loopback address
    from prefect_ray import RayTaskRunner

    local = {} if address else {"num_cpus": workers(), "include_dashboard": False}
    return RayTaskRunner(address=address, init_kwargs={"log_to_driver": False, **local})


_ENGINES = {"threads": _threads, "dask": _dask, "ray": _ray}
