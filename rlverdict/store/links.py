"""Which links to folders lead to a trial's own files.

Jobs link their logs and checkpoints to a scratch disk, and those are the trial's. They also link the model that
they start from, the run before them and the folder above, and those hold the metrics of other runs.
"""

from __future__ import annotations

import os
from collections.abc import Sequence

from rlverdict.model import layout


def why_foreign(name: str, target: str, entered: Sequence[str]) -> str | None:
    """`target` is the link's real path, and `entered` those of the folders that are being listed."""
    if any(_is_within(target, folder) for folder in entered):
        return None
    if any(_is_within(folder, target) for folder in entered):
        return "it is a link to a folder above"
    if layout.OUTPUT.fullmatch(name) or layout.CHECKPOINT.fullmatch(name):
        return None
    if layout.is_a_reference(name) or _is_a_model(target):
        return "it is a link to a model or data from elsewhere"
    if os.path.dirname(target) == os.path.dirname(entered[0]):
        return "it is a link to another trial"
    return None


def is_listed_anyway(target: str, entered: Sequence[str]) -> bool:
    """As `latest` is, which names a folder beside it."""
    return any(_is_within(target, folder) and "/." not in target[len(folder) :] for folder in entered)


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _is_a_model(folder: str) -> bool:
    marks = ("config.json", "adapter_config.json")
    is_checkpoint = bool(layout.CHECKPOINT.fullmatch(os.path.basename(folder)))
    return is_checkpoint or any(os.path.exists(os.path.join(folder, mark)) for mark in marks)
