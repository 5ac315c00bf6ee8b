"""Folders in a trial that are not the run's: a virtual environment, a clone of some code, a model to start from."""

from __future__ import annotations

import posixpath
from collections import defaultdict

from rlverdict.model import layout
from rlverdict.store import Entry

_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}
_PROJECT = {"pyproject.toml", "setup.py"}
_MODEL = {"config.json", "adapter_config.json"}


def foreign_folders(entries: list[Entry]) -> dict[str, str]:
    """Why, by folder."""
    children: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        folder, name = posixpath.split(entry.path)
        while name and name not in children[folder]:
            children[folder].add(name)
            folder, name = posixpath.split(folder)
    found: dict[str, str] = {}
    for folder in sorted(filter(None, children)):
        names, name = children[folder], posixpath.basename(folder)
        if any(folder.startswith(f"{above}/") for above in found):
            continue
        if names & _ENVIRONMENT:
            found[folder] = "it is a Python environment"
        elif names & _PROJECT:  # a job that runs in a clone writes its outputs there
            shipped = (each for each in names if layout.SHIPPED.fullmatch(each) and f"{folder}/{each}" in children)
            found |= {f"{folder}/{each}": "it came with a clone of some code" for each in sorted(shipped)}
        elif names & _MODEL and layout.is_a_reference(folder) and not layout.CHECKPOINT.fullmatch(name):
            found |= {} if any(map(layout.CHECKPOINT.fullmatch, names)) else {folder: "it is a model from elsewhere"}
    return found
