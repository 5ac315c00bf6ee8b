"""One verdict for each reinforcement-learning training run.

The names in `__all__`, `rlverdict.record` and the flows in `rlverdict.flows` are the public API.
Every other module is internal and may change.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from rlverdict.model.errors import RlverdictError, StoreError, UsageError

if TYPE_CHECKING:
    from rlverdict.api import check, load
    from rlverdict.model.finding import Finding
    from rlverdict.model.verdict import Verdict

__all__ = ["Finding", "RlverdictError", "StoreError", "UsageError", "Verdict", "__version__", "check", "load"]

__version__ = "0.1.0"

# Loaded on first use, so that `--help`, `notify` and the recorder do not pay for polars.
_HOMES = {"check": "api", "load": "api", "Finding": "model.finding", "Verdict": "model.verdict"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'rlverdict' has no attribute {name!r}")
    return getattr(import_module(f"rlverdict.{_HOMES[name]}"), name)
