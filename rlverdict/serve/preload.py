"""What every flow run would otherwise load for itself, which costs more than checking a small trial."""

from __future__ import annotations

import gc
from contextlib import suppress
from importlib import import_module

from rlverdict.formats.registry import FORMATS
from rlverdict.report import html
from rlverdict.store import locations

# Prefect and its client import these on first use.
_LATE = (
    *("prefect.task_engine", "prefect.utilities.visualization", "prefect.concurrency.services"),
    *("fastapi", "anyio._backends._asyncio", "filelock", "numpy.ma"),
)


def preload(root: str) -> None:
    """Before forking. Nothing here may start a thread, so polars and torch are left out."""
    for name in _LATE:
        with suppress(ImportError):  # another release of Prefect may not have it
            import_module(name)
    for form in FORMATS:
        if form.kind in ("events", "metrics", "config"):
            import_module(f"rlverdict.formats.{form.module}")
    import_module("rlverdict.store.s3" if locations.scheme(root) == "s3" else "rlverdict.store.local")
    html.compile_templates()
    gc.freeze()
