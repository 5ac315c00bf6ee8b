"""Prefect's settings, from the environment and its profiles."""

from __future__ import annotations

import os
import tomllib
from pathlib import Path

from rlverdict.errors import UsageError


def prefect_home() -> Path:
    return Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()


def prefect_setting(name: str) -> str | None:
    """A setting from the environment or the active profile, without the second it takes to import Prefect."""
    if name in os.environ:
        return os.environ[name] or None
    path = Path(os.environ.get("PREFECT_PROFILES_PATH") or prefect_home() / "profiles.toml")
    try:
        profiles = tomllib.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise UsageError(f"Prefect's profiles in {path} cannot be read: {error}") from None
    active = os.environ.get("PREFECT_PROFILE") or profiles.get("active")
    return str(profiles.get("profiles", {}).get(active, {}).get(name, "")) or None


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
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "0.5",
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "0.5",
        "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
        "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
        "PREFECT_RUNNER_POLL_FREQUENCY": "1",
    }
    return {name: value for name, value in defaults.items() if prefect_setting(name) is None}
