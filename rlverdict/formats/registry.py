"""Every format: where its files are found, and which module reads them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module

from rlverdict.errors import UnreadableError
from rlverdict.evidence.scan import Kind, Scan
from rlverdict.formats.reading import Reading
from rlverdict.store import Blob


@dataclass(frozen=True)
class Format:
    kind: Kind
    module: str  # has read(blob, reading); imported on first use, as some need torch
    globs: tuple[str, ...]  # where it is found without a policy; ".gz" may follow
    endings: tuple[str, ...] = ()  # what selects it for a file that the user names


FORMATS = (
    Format("events", "events.log", ("events/**/*.jsonl",)),
    Format("trajectories", "samples.trajectories", ("trajectories/*.pt", "trajectories/*.safetensors")),
    Format("rollout", "samples.areal_dump", ("rollout/*/*.jsonl", "eval-rollout/*/*.jsonl")),
    Format("rollout_data", "samples.rollout_data", ("rollout_data/*.pt",)),
    Format("config", "config.areal", ("config.yaml",)),
    Format("metrics", "metrics.json_lines", ("**/metrics.jsonl", "**/wandb-history.jsonl")),
    Format("metrics", "metrics.tensorboard", ("**/events.out.tfevents.*",), ("**/*tfevents*",)),
    Format("metrics", "metrics.table", ("**/metrics.csv", "**/metrics.tsv"), ("**/*.csv", "**/*.tsv", "**/*.txt")),
    Format(
        "metrics",
        "metrics.document",
        ("**/metrics.json", "**/trainer_state.json", "**/golden_values*.json"),
        ("**/*.json",),
    ),
)


@lru_cache(maxsize=64)
def pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    """`*` and `?` stay within a name, `**` crosses folders, and letter case does not matter."""
    wild = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]", "[!": "[^"}

    def translate(match: re.Match[str]) -> str:
        token = match[0]
        if re.fullmatch(r"\[!?(?:0-9|a-z|A-Z|\w)+\]", token):
            return token.replace("[!", wild["[!"])
        return wild.get(token) or re.escape(token)

    token = r"\*\*/|\*\*|\[!?(?:0-9|a-z|A-Z|\w)+\]|."
    choices = [re.sub(token, translate, glob.removeprefix("./"), flags=re.DOTALL) for glob in globs]
    return re.compile(f"(?:{'|'.join(choices) or '(?!)'})(?:\\.gz)?", re.DOTALL | re.IGNORECASE)


def usual_globs(kind: Kind) -> tuple[str, ...]:
    return tuple(glob for form in FORMATS if form.kind == kind for glob in form.globs)


def format_of(kind: Kind, path: str) -> Format:
    """The first format of a kind is the one for names that say nothing."""
    forms = [form for form in FORMATS if form.kind == kind]
    return next((f for f in forms[1:] if pattern(f.globs + f.endings).fullmatch(path)), forms[0])


def scan(kind: Kind, blobs: Iterable[Blob]) -> Scan:
    reading = Reading(Scan(kind))
    for blob in blobs:
        reading.scan.paths.append(blob.path)
        try:
            import_module(f"rlverdict.formats.{format_of(kind, blob.path).module}").read(blob, reading)
        except UnreadableError as error:
            reading.unreadable(blob.path, error.line, str(error))
    reading.flush()
    return reading.scan
