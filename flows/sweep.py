"""Validating every finished trial of a store that has no current verdict."""

from __future__ import annotations

from typing import Any

from prefect import State, flow

from rlverdict.errors import RlverdictError
from rlverdict.flows import ending
from rlverdict.flows.check import verdict_of
from rlverdict.flows.tally import tallied
from rlverdict.report.sweep_table import SweepTable
from rlverdict.store import locations
from rlverdict.sweep import CONCURRENCY, QUIET_SECONDS, sweep
from rlverdict.tasks.fetch import survey
from rlverdict.tasks.publish import publish_sweep

__all__ = ["sweep_store"]


@flow(name="rlverdict-sweep", flow_run_name="sweep", persist_result=False, retries=0)
def sweep_store(
    root: str,
    policy: str | None = None,
    quiet_seconds: float = QUIET_SECONDS,
    concurrency: int = CONCURRENCY,
) -> State[Any]:
    """Check each finished trial under `root` that has no current verdict, each in a flow run of its own."""
    try:
        found = tallied(survey)(locations.normal(root), policy and locations.normal(policy), quiet_seconds)
        table = sweep.check_all(found, verdict_of, concurrency)
        tallied(publish_sweep)(table)
    except RlverdictError as error:
        return ending.without_result(error)
    # A rejected trial is the sweep doing its job, and has its own red run.
    if not table.finished:
        return ending.concluded("NoTrials", table.summary, table, failed=True)
    broken = table.exit_code == RlverdictError.exit_code
    return ending.concluded("Incomplete" if broken else "Swept", table.summary, table, failed=broken)


def table_of(root: str, policy: str | None, quiet_seconds: float, concurrency: int) -> SweepTable:
    return ending.result_of(sweep_store(root, policy, quiet_seconds, concurrency, return_state=True), SweepTable)
