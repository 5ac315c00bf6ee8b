"""Finding the trials in one listing of a root."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rlverdict.formats.registry import pattern, usual_globs
from rlverdict.plan.inputs import MANIFEST, OUT_FOLDER
from rlverdict.store import Entry

_TRAINING_DATA = re.compile(
    r"(.+?)/(?:events/.+\.jsonl|trajectories/[^/]+\.(?:pt|safetensors)|rollout_data/[^/]+\.pt"
    r"|(?:eval-)?rollout/-?\d+/[^/]+\.jsonl)(?:\.gz)?",
    re.DOTALL,
)
# The folders that trainers make inside a trial.
_INNER = re.compile(
    r"(/((tmp-|last-)?checkpoint[-_]?\d*|checkpoints|ckpts?|(global_step|iter|step)_\d+|tensorboard\w*|tb(_logs?)?"
    r"|logs?|wandb|lightning_logs|version_\d+|metrics|runs/[A-Z][a-z]{2}\d\d_[^/]*))+$"
)
_CHECKPOINT = re.compile(r"/(checkpoint-|global_step_|iter_)\d+$")
_SPLIT = re.compile(r"/(train|eval|validation|val|test)$")


@dataclass
class Found:
    path: str
    has_success: bool = False
    modified: float = 0.0  # of anything in it but rlverdict's own output


def trials(entries: list[Entry]) -> list[Found]:
    with_data, marked, likely, dumps = set(), set(), set(), set()
    is_metric_file = pattern(usual_globs("metrics")).fullmatch
    for entry in entries:
        folder, _, name = entry.path.rpartition("/")
        if match := _TRAINING_DATA.fullmatch(entry.path):
            with_data.add(match[1])
        elif name == "_SUCCESS" and not _CHECKPOINT.search(folder):
            marked.add(folder)
        elif is_metric_file(entry.path):
            likely.add(_INNER.sub("", _SPLIT.sub("", folder) if folder.count("/") > 1 else folder))
        elif entry.path.endswith(f"/{OUT_FOLDER}/verdict.json"):
            likely.add(folder.rpartition("/")[0])
        elif name == MANIFEST:
            dumps.add(folder)
    # A stray file in an experiment's folder must not make one trial of all that the folder holds.
    marked -= {above for path in marked for above in _above(path)} - with_data - likely
    certain = ((with_data - dumps) | marked) - {""}
    likely -= {above for path in certain for above in _above(path)} | {""}
    likely -= {path.partition("/")[0] for path in likely if "/" in path}
    candidates = certain | likely
    found = {path: Found(path) for path in sorted(candidates) if candidates.isdisjoint(_above(path))}
    for entry in entries:
        if trial := next((found[above] for above in _above(entry.path) if above in found), None):
            inside = entry.path[len(trial.path) + 1 :]
            trial.has_success |= inside == "_SUCCESS"
            if not inside.startswith(f"{OUT_FOLDER}/"):
                trial.modified = max(trial.modified, entry.modified)
    return list(found.values())


def _above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
