"""Writing to the store, and telling Prefect."""

from __future__ import annotations

import uuid
from typing import Any

from prefect import State, task
from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event
from prefect.states import Completed

from rlverdict.client.notification import resource_of
from rlverdict.evidence.scan import Scan
from rlverdict.plan.plan import Plan
from rlverdict.report import markdown
from rlverdict.report.sweep_table import SweepTable
from rlverdict.run import dump, publish
from rlverdict.run.work import Conclusion
from rlverdict.store import locations
from rlverdict.store.digest import slug
from rlverdict.sweep import sweep
from rlverdict.tasks.retries import on_storage_errors
from rlverdict.words import printable


@task(name="dump", task_run_name="dump trajectories", persist_result=False, **on_storage_errors())
def dump_trajectories(order: dump.Order, scans: list[Scan]) -> State[Any]:
    """Its cache is the dump's own manifest, since a result elsewhere cannot know that the files are still there."""
    return Completed(name="Cached") if dump.write(order, scans) is None else Completed()


@task(name="publish", task_run_name="publish verdict", persist_result=False, **on_storage_errors())
def publish_verdict(plan: Plan, conclusion: Conclusion) -> None:
    publish.publish(plan, conclusion)


@task(name="announce", task_run_name="announce verdict", persist_result=False, retries=2, retry_delay_seconds=1)
def announce(plan: Plan, conclusion: Conclusion) -> None:
    verdict, report = conclusion.verdict, locations.join(plan.out, "report.html")
    create_markdown_artifact(
        markdown.artifact(verdict, conclusion.figures, report), key=f"verdict-{slug(verdict.trial.url)}"
    )
    cause = verdict.first_cause
    emit_event(
        f"rlverdict.verdict.{verdict.status}",
        resource_of(verdict.trial.url),
        # The same verdict has the same id, so an automation acts once on an event that came twice.
        id=uuid.uuid5(uuid.NAMESPACE_URL, f"{verdict.trial.url}#{verdict.fingerprint}#{verdict.status}"),
        payload={
            "trial": verdict.trial.url,
            "status": verdict.status,
            "headline": printable(verdict.headline),
            "rule": cause.rule if cause else None,
            "report": report,
        },
    )


@task(name="publish-sweep", task_run_name="publish table", persist_result=False, **on_storage_errors())
def publish_sweep(table: SweepTable) -> None:
    sweep.publish_index(table)
    create_markdown_artifact(markdown.sweep_artifact(table), key=f"sweep-{slug(table.root)}")
