"""The trainers' files, read once."""

from __future__ import annotations

import tomllib
from functools import cache
from pathlib import Path

import msgspec

from rlverdict.model.policy import Role


class Trainer(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    roles: dict[Role, list[str]]  # names or globs, the best first
    gap_limits: dict[str, float] = {}  # the trainer-against-engine gaps, each with its limit
    settings: dict[str, list[str]] = {}  # by concept, its keys; the best first
    other_axes: list[str] = []  # globs of the metrics that are not logged by optimizer step
    zero_means_unknown: list[str] = []


@cache
def trainers() -> list[Trainer]:
    paths = sorted(Path(__file__).parent.glob("*.toml"))
    return [msgspec.convert(tomllib.loads(path.read_text(encoding="utf-8")), Trainer) for path in paths]


@cache
def keys_with_a_meaning() -> set[str]:
    return {key for trainer in trainers() for keys in trainer.settings.values() for key in keys}
