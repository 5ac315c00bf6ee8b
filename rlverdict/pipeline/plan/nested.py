"""The trials inside a folder that is given as one."""

from __future__ import annotations

from collections.abc import Iterator

from rlverdict.model import layout
from rlverdict.model.errors import UsageError
from rlverdict.model.phrases import listed
from rlverdict.pipeline.plan.folders import Folder, tree
from rlverdict.pipeline.plan.probe import kinds_of_evidence
from rlverdict.store import Entry

# A trial has one of each of these, so a second is another trial's.
OF_ONE_TRIAL = {"events", "trajectories", "rollout", "rollout_data"}


def other_trials(url: str, entries: list[Entry]) -> list[str]:
    """Those that are not its evidence. Refuses a folder that is an experiment."""
    top = tree(entries)
    inner = list(_certain(top))
    if len(inner) > 1:  # a data set may have a _SUCCESS too
        inner = [each for each in inner if _named(each) or kinds_of_evidence(url, each.all_files())]
    if len(inner) > 1 and not (top.has_success and _named(top)):
        names = listed((each.path for each in inner), 3)
        raise UsageError(f"{url} holds several trials: {names}. Check one of them, or all with `rlverdict sweep`.")
    has_its_own = len(inner) > 1 or _named(top) & OF_ONE_TRIAL
    return [each.path for each in inner if has_its_own and _named(each) & OF_ONE_TRIAL]


def _certain(above: Folder) -> Iterator[Folder]:
    for folder in above.folders:
        is_a_job = layout.JOB.fullmatch(folder.name) and not folder.has_success
        if not folder.is_part and not is_a_job and (folder.has_success or _named(folder) & OF_ONE_TRIAL):
            yield folder
        else:
            yield from _certain(folder)


def _named(folder: Folder) -> set[str]:
    return {kind for part in folder.with_its_parts() for kind in part.kinds}
