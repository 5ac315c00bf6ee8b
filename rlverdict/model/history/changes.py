"""What differs between the settings of two trials."""

from __future__ import annotations

import re
from collections.abc import Collection

from rlverdict.model.harmless import words_of
from rlverdict.model.verdict import Change, Identity

_MOST = 200
# They differ in every trial.
_OWN = re.compile(
    r"(^|_)((trial|run|exp|experiment|job|wandb_exp)_(name|id)|wandb_(name|id|group)|(output|logging|log|save)_dir"
    r"|default_(local|hdfs)_dir|master_(addr|port)|(local|node|global)_rank|hostname|pid|timestamp"
    r"|(start|created?)_(time|at))$|^(rank|host|date)$"
)
_INCIDENTAL = {
    "name",
    "dir",
    "path",
    "root",
    "fileroot",
    "folder",
    "file",
    "url",
    "addr",
    "port",
    "time",
    "project",
    "notes",
}


def changes(before: Identity, after: Identity, hidden: Collection[str] = ()) -> list[Change]:
    """A key on one side only is a change if both left the same kinds of file. `hidden` are known to differ."""
    old, new = before.settings, after.settings
    keys = old.keys() | new.keys() if before.sources == after.sources else old.keys() & new.keys()
    found = [
        Change(key=key, before=old.get(key), after=new.get(key))
        for key in keys
        if (old.get(key) != new.get(key) or key in hidden) and not _is_own(key)
    ]
    return sorted(found, key=lambda change: (_rank(change), change.key))[:_MOST]


def may_matter(key: str) -> bool:
    """To how a training goes. Seeds, names and paths differ between any two trials."""
    words = words_of(key)
    is_a_label = _is_own(key) or not {"seed", "seeds", "resume", "load", "tags", "commit"}.isdisjoint(words)
    return not is_a_label and (_INCIDENTAL.isdisjoint(words[-1:]) or words[-2:-1] in (["estimator"], ["rollout"]))


def _is_own(key: str) -> bool:
    return bool(_OWN.search("_".join(words_of(key))))


def _rank(change: Change) -> int:
    words = words_of(change.key)
    is_path = any(isinstance(value, str) and re.match(r"/|\w+://", value) for value in (change.before, change.after))
    if (is_path or _INCIDENTAL.intersection(words[-1:])) and not {"model", "data", "dataset"}.intersection(words):
        return 3
    return 2 if words[:1] == ["packages"] else 1 if words[:1] == ["commit"] else 0
