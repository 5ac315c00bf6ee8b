"""Writing a verdict so that a reader sees the old one or the new, and an older check never wins."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from rlverdict.model.errors import DeniedError, InputsChangedError, UnreadableError, WriteConflictError
from rlverdict.pipeline.plan.outputs import LIVE, is_default
from rlverdict.pipeline.plan.plan import Plan, make_plan
from rlverdict.pipeline.plan.stored import VERDICT_BYTES
from rlverdict.pipeline.publish import index
from rlverdict.pipeline.publish.manifest import not_ours
from rlverdict.pipeline.work import Conclusion
from rlverdict.report import html, junit
from rlverdict.store import Entry, locations, store_for

_CONFLICTS = 6
# What every release has written into each file.
MARKS = {
    "report.html": (b"<footer>rlverdict ",),
    "index.html": (b"<title>Verdicts: ",),
    "junit.xml": (b'<testsuites name="rlverdict"',),
    "verdict.json": (b'"schema_version"', b'"trial_fingerprint"'),
    LIVE: (b'"schema_version"', b'"live": true'),
}


def confirm(plan: Plan, conclusion: Conclusion) -> None:
    if make_plan(plan.request).evidence(conclusion.passed_over) != plan.evidence(conclusion.passed_over):
        raise InputsChangedError(f"The inputs of {plan.trial.url} changed while it was being checked.")


def publish(plan: Plan, conclusion: Conclusion, with_index: bool = True) -> None:
    """Note the outputs' versions, confirm the inputs, then replace only those versions.

    A check of newer inputs wrote either before the inputs were confirmed, which then fails, or
    after the versions were noted, so that the write fails. The verdict goes last, so one that is
    current has its report.
    """
    verdict, root = conclusion.verdict, index.root_of(plan)
    files = {
        "report.html": html.report(verdict, conclusion.figures, index.way_back(root, plan.trial.url)),
        "junit.xml": junit.render(verdict),
        "verdict.json": verdict.model_dump_json(indent=2) + "\n",
    }
    for conflicts_left in reversed(range(_CONFLICTS)):  # checks of one trial can publish at the same moment
        try:
            _replace(plan, conclusion, files)
            break
        except WriteConflictError:
            if not conflicts_left:
                raise
    if with_index:
        index.update(root, plan.trial.url, verdict)


def noted(out: str, names: Iterable[str]) -> dict[str, Entry | None]:
    """The outputs as they are now. Refuses to go on if one of them is somebody else's file."""
    before = {name: store_for(out).stat(locations.join(out, name)) for name in names}
    for name, entry in before.items():
        if entry and not is_default(out) and not _is_ours(out, entry):
            raise not_ours(locations.join(out, name))
    return before


def _replace(plan: Plan, conclusion: Conclusion, files: dict[str, str]) -> None:
    store, before = store_for(plan.out), noted(plan.out, files)
    live = store.stat(locations.join(plan.out, LIVE))
    confirm(plan, conclusion)
    for name, content in files.items():
        entry = before[name]
        store.write(locations.join(plan.out, name), content.encode(), entry.version if entry else None)
    if live and _is_ours(plan.out, live):
        store.remove(locations.join(plan.out, LIVE))
    for url in plan.answers:
        with suppress(DeniedError):  # it then stays owed, which costs only another check
            store.remove(url)


def _is_ours(out: str, entry: Entry) -> bool:
    """An empty file holds nothing to lose: a shell makes one for `> verdict.json` before the check starts."""
    try:
        content = store_for(out).read(locations.join(out, entry.path), VERDICT_BYTES)
    except UnreadableError:
        return False
    return not content or all(mark in content for mark in MARKS[entry.path])
