"""Prefect's settings, from where Prefect reads them, for the recorder: a training image need not have Prefect."""

from __future__ import annotations

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlverdict.model.errors import UsageError

_ASSIGNMENT = re.compile(r"""(?:export +)?(PREFECT_\w+) *= *(["']?)(.*?)\2(?: +#.*)?""")


def prefect_home() -> Path:
    return Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()


def prefect_setting(name: str) -> str | None:
    """From Prefect's sources, in its order."""
    if name in os.environ:
        return os.environ[name] or None
    value = next((source[name] for source in _sources() if name in source), "")
    return (json.dumps(value) if isinstance(value, dict) else str(value)) or None


def is_on(name: str) -> bool:
    return (prefect_setting(name) or "").lower() in ("1", "true", "yes", "on")


def _sources() -> Iterator[Mapping[str, object]]:
    with suppress(OSError, ValueError):
        lines = (_ASSIGNMENT.fullmatch(line.strip()) for line in Path(".env").read_text(encoding="utf-8").splitlines())
        yield {line[1]: line[3] for line in lines if line}
    yield dict(_flat(_toml(Path("prefect.toml"))))
    with suppress(UsageError):  # it may well be no project of Prefect's
        yield dict(_flat(_toml(Path("pyproject.toml")).get("tool", {}).get("prefect", {})))
    profiles = _toml(Path(os.environ.get("PREFECT_PROFILES_PATH") or prefect_home() / "profiles.toml"))
    yield profiles.get("profiles", {}).get(os.environ.get("PREFECT_PROFILE") or profiles.get("active"), {})


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise UsageError(f"Prefect's settings in {path} cannot be read: {error}") from None


def _flat(table: Mapping[str, object], prefix: str = "PREFECT") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        yield (name := f"{prefix}_{key.upper()}"), value
        if isinstance(value, dict):
            yield from _flat(value, name)


def prefect_defaults() -> dict[str, str]:
    """What rlverdict sets for the Prefect processes that it starts, unless the user has."""
    defaults = {
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_UI_STATIC_DIRECTORY": str(prefect_home() / "ui"),
        # One task run a transaction is too slow: an embedded server would exit with history unwritten.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "200",
        # Prefect rounds this one down, and at 0 the idle server takes a whole core.
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "0.5",
        # These wake every five seconds, for things that no check waits on.
        "PREFECT_SERVER_SERVICES_LATE_RUNS_LOOP_SECONDS": "30",
        "PREFECT_SERVER_SERVICES_PAUSE_EXPIRATIONS_LOOP_SECONDS": "30",
        "PREFECT_SERVER_SERVICES_CLEANUP_RECONCILER_LOOP_SECONDS": "30",
        "PREFECT_SERVER_EVENTS_PROACTIVE_GRANULARITY": "PT30S",
    }
    return {name: value for name, value in defaults.items() if prefect_setting(name) is None}
