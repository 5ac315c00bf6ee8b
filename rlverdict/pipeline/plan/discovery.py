"""Telling trials apart in one listing: those under a root, and those within a folder that is given as one."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from rlverdict.client import requests
from rlverdict.formats.globs import pattern
from rlverdict.formats.registry import usual_globs
from rlverdict.model.errors import UsageError
from rlverdict.model.phrases import listed
from rlverdict.pipeline.plan.outputs import OUT_FOLDER, without_outputs
from rlverdict.store import Entry
from rlverdict.trial.layout import JOB_FOLDER, TOOL_FOLDER

_TRAINING_DATA = re.compile(
    r"(?:(.+?)/)??(?:events/.+\.jsonl|trajectories/[^/]+\.(?:pt|safetensors)|rollout_data/[^/]+\.pt"
    r"|(?:eval-)?rollout/-?\d+/[^/]+\.jsonl)(?:\.gz)?",
    re.DOTALL,
)
_SAMPLES = re.compile(
    r"(?:(.+?)/)??(?:completions/completions_\d+\.parquet|train_data_step\d+\.jsonl|rollouts/\d+\.jsonl"
    r"|(?:exports/)?dumped_data/[^/]+\.pkl|(?:rollouts|token_exports)/step_\d+/.+\.jsonl)",
    re.DOTALL,
)
# Under a root, `job_7` or a date may just as well name a trial, so only the folders that tools name are inner ones.
_TOOLS_JOB = r"exp_\d{3}|version_\d+|v\d+-\d{8}-\d{6}|[A-Z][a-z]{2}\d\d_\d\d[^/]*|(offline-)?run-\d{8}_\d{6}-[^/]+"
_INNER = re.compile(rf"((^|/)({TOOL_FOLDER}|{_TOOLS_JOB}))+$")
_CHECKPOINT = re.compile(r"(^|/)(checkpoint-|global_step_|iter_)\d+$")
_SPLIT = re.compile(r"/(train|eval|validation|val|test)$")
_MLFLOW = re.compile(r"/mlruns/.*", re.DOTALL)

HoldsEvidence = Callable[[list[Entry]], bool]


@dataclass
class Folder:
    """A folder that may be a trial, and what its own files' names say."""

    path: str
    has_success: bool = False
    has_data: bool = False  # an event log, trajectories or a dump
    has_metrics: bool = False  # or a trainer's dump of completions
    has_verdict: bool = False
    has_request: bool = False
    modified: float = 0.0  # of anything in it but rlverdict's own output
    entries: list[Entry] = field(default_factory=list)  # those that are in no folder of `inner`
    inner: list[Folder] = field(default_factory=list)

    @property
    def names_evidence(self) -> bool:
        return self.has_data or self.has_metrics

    @property
    def is_certain(self) -> bool:
        return self.has_data or (self.has_success and self.has_metrics)

    def all_entries(self) -> list[Entry]:
        return [*self.entries, *(entry for folder in self.inner for entry in folder.all_entries())]

    def certain_within(self) -> list[Folder]:
        return [found for each in self.inner for found in ([each] if each.is_certain else each.certain_within())]

    @property
    def is_an_experiment(self) -> bool:
        return len(self.certain_within()) > 1 and not (self.has_success and self.names_evidence)


def trials(entries: list[Entry], holds_evidence: HoldsEvidence) -> list[Folder]:
    """`holds_evidence` looks into files, and is asked only where their names leave it open."""
    found = sorted(
        (t for folder in _tree(entries).inner for t in _trials(folder, holds_evidence)), key=lambda t: t.path
    )
    for trial in found:
        trial.modified = max((entry.modified for entry in trial.all_entries()), default=0.0)
    return found


def other_trials(url: str, entries: list[Entry]) -> list[str]:
    """The trials inside a trial's folder, which are not its evidence. Refuses a folder that is an experiment."""
    top = _tree(entries)
    inner = [
        each
        for each in top.certain_within()
        if not all(map(re.compile(JOB_FOLDER).fullmatch, each.path.split("/"))) or each.has_success
    ]
    if inner[1:] and top.is_an_experiment:
        names = listed((each.path for each in inner), 3)
        raise UsageError(f"{url} holds several trials: {names}. Check one of them, or all with `rlverdict sweep`.")
    return [each.path for each in inner if each.has_data and (top.has_data or inner[1:])]


def _trials(folder: Folder, holds_evidence: HoldsEvidence) -> Iterator[Folder]:
    if not _has_trials_within(folder):
        named = (
            folder.names_evidence
            or folder.has_verdict
            or folder.has_request
            or any(each.names_evidence for each in folder.inner)
        )
        if named or holds_evidence(folder.all_entries()):
            yield folder
        return
    for each in folder.inner:
        yield from _trials(each, holds_evidence)
    # A stray file in an experiment's folder makes no trial of it, and a real one is not lost among its neighbours.
    is_top = "/" not in folder.path and not folder.is_certain
    if not folder.is_an_experiment and not is_top and holds_evidence(folder.entries):
        yield folder


def _has_trials_within(folder: Folder) -> bool:
    certain = folder.certain_within()
    if any(each.has_success for each in (*folder.inner, *certain)):
        return True
    if folder.has_success and len(certain) < 2:
        return bool(certain) and folder.has_data
    if certain:
        return True
    return not folder.has_data and len(folder.inner) > ("/" in folder.path)


def _tree(entries: list[Entry]) -> Folder:
    folders: dict[str, Folder] = defaultdict(lambda: Folder(""))
    is_metric_file = pattern(usual_globs("metrics")).fullmatch
    inputs = without_outputs(entries)
    for entry in inputs:
        path, _, name = entry.path.rpartition("/")
        if match := _TRAINING_DATA.fullmatch(entry.path):
            folders[_outer(match[1] or "")].has_data = True
        elif name == "_SUCCESS" and not _CHECKPOINT.search(path):
            folders[path].has_success = True
        elif match := _SAMPLES.fullmatch(entry.path):
            folders[_outer(match[1] or "")].has_metrics = True
        elif is_metric_file(entry.path):
            folders[_outer(_SPLIT.sub("", path) if path.count("/") > 1 else path)].has_metrics = True
    for entry in entries:
        if entry.path.endswith(f"/{OUT_FOLDER}/verdict.json"):
            folders[entry.path.removesuffix(f"/{OUT_FOLDER}/verdict.json")].has_verdict = True
        elif request := requests.PATH.search(entry.path):
            folders[entry.path[: request.start()].removesuffix("/")].has_request = True
    top = folders[""]
    for path, folder in sorted(folders.items())[1:]:
        folder.path = path
        folders[_nearest(path, folders)].inner.append(folder)
    for entry in inputs:
        folders[_nearest(entry.path, folders)].entries.append(entry)
    return top


def _outer(path: str) -> str:
    return _INNER.sub("", _MLFLOW.sub("", path))


def _nearest(path: str, folders: dict[str, Folder]) -> str:
    """The closest of `folders` above a path. The top one is above all."""
    above = path.rpartition("/")[0]
    while above not in folders:
        above = above.rpartition("/")[0]
    return above
