"""Storing a live verdict. It has a file of its own, which the final verdict removes."""

from __future__ import annotations

from rlverdict.pipeline.plan.outputs import LIVE
from rlverdict.pipeline.plan.plan import Plan
from rlverdict.pipeline.plan.stored import stored_verdict
from rlverdict.pipeline.publish import index
from rlverdict.pipeline.publish.verdicts import noted
from rlverdict.pipeline.work import Conclusion
from rlverdict.report import html
from rlverdict.store import locations, store_for
from rlverdict.store.view import View


def publish(plan: Plan, conclusion: Conclusion) -> bool:
    """Returns False if these very inputs have a final verdict, whose report is then left alone.

    live.json goes first: if this overtakes a final check's report, the sweep sees that file and checks again.
    """
    final = stored_verdict(locations.join(plan.out, "verdict.json"), View())
    if final and final.trial_fingerprint == plan.trial.fingerprint:
        return False
    root = index.root_of(plan)
    files = {
        LIVE: conclusion.verdict.model_dump_json(indent=2) + "\n",
        "report.html": html.report(conclusion.verdict, conclusion.figures, index.way_back(root, plan.trial.url)),
    }
    noted(plan.out, files)
    for name, content in files.items():
        store_for(plan.out).write(locations.join(plan.out, name), content.encode())
    index.update(root, plan.trial.url, conclusion.verdict)
    return True
