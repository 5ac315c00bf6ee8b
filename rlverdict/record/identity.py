"""What the recorder says of the code and the settings of a job."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from typing import Any

from rlverdict.model.settings import flattened

_PACKAGES = ("torch", "transformers", "trl", "peft", "accelerate", "vllm", "sglang", "flash-attn", "verl", "numpy")


def report(settings: Mapping[Any, Any]) -> dict[str, object]:
    versions = {}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {"commit": _commit(), "key_versions": versions, "args": flattened(settings)}


def _commit() -> str | None:
    """Of the folder in which the job runs."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            ["git", "rev-parse", "HEAD"], capture_output=True, text=True, timeout=5, check=True
        ).stdout.strip()
    return None
