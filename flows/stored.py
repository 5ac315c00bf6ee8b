"""A run for a verdict that has none, as it was stored without Prefect or just before a stop."""

from __future__ import annotations

from typing import Any

from prefect import State, flow

from rlverdict.flows import ending, showing
from rlverdict.flows.tally import tallied
from rlverdict.model.errors import RlverdictError, StoreError
from rlverdict.pipeline.conclude import Conclusion
from rlverdict.pipeline.plan.stored import stored_verdict
from rlverdict.rules.figures import Figures
from rlverdict.store import locations
from rlverdict.store.retry import retrying
from rlverdict.store.view import View
from rlverdict.tasks.publish import announce


@flow(name="rlverdict-stored", flow_run_name="{name}", persist_result=False, retries=0)
def show_stored(name: str, out: str, root: str | None) -> State[Any]:
    try:
        if not (verdict := retrying(stored_verdict, locations.join(out, "verdict.json"), View())):
            raise StoreError(f"The verdict in {out} has gone.")
    except RlverdictError as error:
        return ending.without_result(error)
    showing.tag(verdict.trial, verdict.status)
    tallied(announce)(Conclusion(verdict, Figures(), frozenset()), out, root)
    return showing.end_with(verdict, out, root)
