"""The check as a function, for a trainer's own tests."""

from __future__ import annotations

from collections.abc import Sequence

from rlverdict.model.verdict import Verdict
from rlverdict.pipeline import direct
from rlverdict.pipeline.plan.request import Location, Request


def check(
    trial: Location,
    *,
    baseline: Location | Sequence[Location] | None = None,
    policy: Location | None = None,
    out: Location | None = None,
) -> Verdict:
    """Check a trial in this process, without Prefect.

    Each argument is a local path or an fsspec URL. Without `policy`, the nearest rlverdict.toml
    applies. Nothing is written unless `out` is given.

    A bad run is a verdict, not an exception. Raises UsageError for a wrong policy or location, and
    StoreError if the store cannot be read or written.
    """
    return direct.check(Request.of(trial, baseline, policy, out), write=out is not None)
