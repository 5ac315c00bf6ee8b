"""How a run shows its verdict: by its name, its tags, its log and its state."""

from __future__ import annotations

from typing import Any

from prefect import State, get_client, get_run_logger
from prefect.runtime import flow_run

from rlverdict.flows import ending, logs
from rlverdict.model.verdict import Trial, Verdict
from rlverdict.pipeline.publish.announcing import link_of
from rlverdict.store import locations, store_for

_STATES = {"pass": "Passed", "fail": "Rejected", "inconclusive": "Inconclusive"}
_OWN_TAGS = ("experiment:", "trial:", "name:", "verdict:")


def tag(trial: Trial | None, status: str | None = None) -> None:
    """Retry and "Copy to new run" bring the tags of the run before, which go."""
    tags = [each for each in flow_run.tags if not each.startswith(_OWN_TAGS)]
    if trial:
        tags += [f"experiment:{trial.experiment}", f"trial:{trial.name}", f"name:{trial.experiment}/{trial.name}"]
    with get_client(sync_client=True) as client:
        client.update_flow_run(flow_run.id, tags=[*tags, f"verdict:{status}"] if status else tags)


def end_with(verdict: Verdict, out: str, root: str | None) -> State[Any]:
    logs.tell(verdict, link_of(verdict, out, root) or locations.join(out, "report.html"))
    if caveat := store_for(out).caveat(out):
        get_run_logger().warning("%s", caveat)
    if verdict.status == "inconclusive":
        return ending.undecided(_STATES[verdict.status], verdict.headline, verdict)
    return ending.concluded(_STATES[verdict.status], verdict.headline, verdict, failed=verdict.status == "fail")
