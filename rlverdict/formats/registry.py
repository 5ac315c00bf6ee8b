"""Every format: where its files are found, and which module reads them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from rlverdict.errors import UnreadableError
from rlverdict.evidence.scan import KINDS, Kind, ReadFile, Scan
from rlverdict.formats.globs import pattern
from rlverdict.formats.reading import Reading
from rlverdict.store import Blob


@dataclass(frozen=True)
class Format:
    name: str
    kind: Kind
    module: str  # has read(blob, reading); imported on first use, as some need torch
    globs: tuple[str, ...]  # the names by which it is known; ".gz" may follow
    endings: tuple[str, ...] = ()  # what selects it for a file that the user names, if its content does not

    @property
    def reader(self) -> Any:
        return import_module(f"rlverdict.formats.{self.module}")


FORMATS = (
    Format("event log", "events", "events.log", ("**/events/**/*.jsonl",)),
    Format(
        "trajectory tensors",
        "trajectories",
        "samples.trajectories",
        ("**/trajectories/*.pt", "**/trajectories/*.safetensors"),
    ),
    Format(
        "AReaL dump",
        "rollout",
        "samples.areal_dump",
        ("rollout/*/*.jsonl", "eval-rollout/*/*.jsonl", "**/rollout/[0-9]*/*.jsonl", "**/eval-rollout/[0-9]*/*.jsonl"),
    ),
    Format("rollout data", "rollout_data", "samples.rollout_data", ("**/rollout_data/*.pt",)),
    Format("configuration", "config", "config.areal", ("config.yaml",)),
    Format("JSON lines", "metrics", "metrics.json_lines", ("**/metrics.jsonl", "**/wandb-history.jsonl")),
    Format("TensorBoard", "metrics", "metrics.tensorboard", ("**/events.out.tfevents.*",), ("**/*tfevents*",)),
    Format(
        "table", "metrics", "metrics.table", ("**/metrics.csv", "**/metrics.tsv"), ("**/*.csv", "**/*.tsv", "**/*.txt")
    ),
    Format(
        "JSON",
        "metrics",
        "metrics.document",
        ("**/metrics.json", "**/trainer_state.json", "**/golden_values*.json"),
        ("**/*.json",),
    ),
)


@cache
def usual_globs(kind: Kind) -> tuple[str, ...]:
    return tuple(glob for form in FORMATS if form.kind == kind for glob in form.globs)


def known_kind(path: str) -> Kind | None:
    """What a file holds, if its name and place say so."""
    return next((kind for kind in KINDS if pattern(usual_globs(kind)).fullmatch(path)), None)


def kind_within(folder: str) -> Kind | None:
    """What the files in a folder of this name would be taken for."""
    kinds = (known_kind(f"{folder}/{name}") for name in ("0.jsonl", "0/0.jsonl", "0.pt"))
    return next((kind for kind in kinds if kind), None)


def format_of(kind: Kind, path: str) -> Format:
    """The first format of a kind is the one for names that say nothing."""
    forms = [form for form in FORMATS if form.kind == kind]
    return next((f for f in forms[1:] if pattern(f.globs + f.endings).fullmatch(path)), forms[0])


def scan(kind: Kind, blobs: Iterable[Blob]) -> Scan:
    reading = Reading(Scan(kind))
    for blob in blobs:
        read(format_of(kind, blob.path), blob, reading)
    reading.flush()
    return reading.scan


def read(form: Format, blob: Blob, reading: Reading) -> None:
    reading.kind = form.kind
    reading.scan.files.append(ReadFile(blob.path, form.kind, form.name))
    try:
        form.reader.read(blob, reading)
    except UnreadableError as error:
        reading.unreadable(blob.path, error.line, str(error))
