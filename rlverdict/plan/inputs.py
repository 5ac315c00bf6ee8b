"""A trial's or baseline's input files, pinned, and cut into units that are each read by one task."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from rlverdict.errors import UsageError
from rlverdict.evidence.scan import KINDS, Kind
from rlverdict.formats.registry import pattern, usual_globs
from rlverdict.plan.version import code_digest
from rlverdict.policy import Paths
from rlverdict.store import Entry, locations
from rlverdict.store.digest import digest
from rlverdict.store.view import View
from rlverdict.words import counted

OUT_FOLDER = "rlverdict"
MANIFEST = "dump.json"
_A_TASK_EACH = 64  # up to this many files of a kind
_DUMP_FILES_IN_A_TASK = 512
_MOST_TASKS = 256


class Unit(msgspec.Struct, frozen=True):
    kind: Kind
    folder: str
    entries: tuple[Entry, ...]

    @property
    def key(self) -> str:
        return digest("scan", code_digest(), self.kind, self.folder, _pins(self.entries))

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries)

    @property
    def label(self) -> str:
        more = f" and {counted(len(self.entries) - 1, 'other file')}" if self.entries[1:] else ""
        return f"{locations.name(self.folder)}/{self.entries[0].path}{more}"


class Inputs(msgspec.Struct, frozen=True):
    url: str
    folder: str  # the same, unless the run is a single file
    units: tuple[Unit, ...]
    fingerprint: str

    def of(self, *kinds: Kind) -> list[Unit]:
        return [unit for unit in self.units if unit.kind in kinds]

    @property
    def modified(self) -> float | None:
        return max((entry.modified for unit in self.units for entry in unit.entries), default=None)


def listing(url: str, view: View, role: str) -> tuple[str, list[Entry]]:
    """The folder that a run's paths are relative to, and its files."""
    if (entries := view.walk(url)) is not None:
        return url, entries
    if (entry := view.stat(url)) is None:
        raise UsageError(f"The {role} {url} does not exist.")
    return locations.parent(url) or "/", [entry]


def pin(url: str, folder: str, entries: list[Entry], paths: Paths, out: str | None, baseline: bool = False) -> Inputs:
    files: dict[Kind, list[Entry]] = (
        {"metrics": entries} if folder != url else _sorted(entries, paths, url, out, baseline)
    )
    kinds = [kind for kind in KINDS if files.get(kind) and (not baseline or kind in ("events", "metrics"))]
    units = tuple(Unit(kind, folder, tuple(shard)) for kind in kinds for shard in _shards(kind, files[kind]))
    return Inputs(url, folder, units, digest([(kind, _pins(files[kind])) for kind in kinds]))


def _sorted(entries: list[Entry], paths: Paths, url: str, out: str | None, baseline: bool) -> dict[Kind, list[Entry]]:
    outputs = tuple(f"{path}/" for path in (OUT_FOLDER, out and locations.relative(out, url)) if path)
    left = [entry for entry in entries if not entry.path.startswith(outputs)]
    files: dict[Kind, list[Entry]] = {}
    # What the policy names comes first, so that it can claim a file in another kind's usual place.
    for kind in sorted(KINDS, key=lambda kind: getattr(paths, kind, None) is None):
        named = getattr(paths, kind, None)
        files[kind] = _matching(left, usual_globs(kind) if named is None else named)
        if baseline and named and not files[kind]:  # another trainer may have written it
            files[kind] = _matching(left, usual_globs(kind))
        if taken := {entry.path for entry in files[kind]}:
            left = [entry for entry in left if entry.path not in taken]
    return files


def _matching(entries: list[Entry], globs: Sequence[str]) -> list[Entry]:
    matches = pattern(tuple(globs)).fullmatch
    wants_copies = any("debug_events" in glob for glob in globs)
    return [e for e in entries if matches(e.path) and (wants_copies or "debug_events/" not in e.path)]


def _shards(kind: Kind, entries: list[Entry]) -> Iterator[list[Entry]]:
    """By a hash of the path, so that a new or changed file leaves the other shards' cache keys alone."""
    if kind != "rollout" and len(entries) <= _A_TASK_EACH:
        yield from ([entry] for entry in entries)
        return
    wanted = 1 << ((len(entries) - 1) // _DUMP_FILES_IN_A_TASK).bit_length()
    count = min(_MOST_TASKS, wanted) if kind == "rollout" else _A_TASK_EACH
    shards: dict[int, list[Entry]] = defaultdict(list)
    for entry in entries:
        shards[zlib.crc32(entry.path.encode()) % count].append(entry)
    yield from (shards[number] for number in sorted(shards))


def _pins(entries: Sequence[Entry]) -> list[tuple[str, int, str]]:
    return [(entry.path, entry.size, entry.version) for entry in entries]
