"""The event log, reduced to what the rules need. A 7 MB line becomes a few hundred bytes."""

from __future__ import annotations

from typing import NamedTuple

import msgspec

# What is known of one sample's advantages. Ranks and cells are combined with OR.
HAS_TOKEN, NONZERO, NONFINITE = 1, 2, 4


class Source(NamedTuple):
    model: str | None
    component: str
    cell: int | None
    rank: int


class Event(msgspec.Struct, frozen=True, array_like=True, gc=False, tag=True):
    path: str
    line: int
    time: float
    source: Source
    rollout: int | None
    attempt: int | None

    def identity(self) -> tuple[object, ...]:
        """Equal for two copies of one record, wherever they stand."""
        return (type(self), *msgspec.structs.astuple(self)[2:])


class Allocation(Event, frozen=True):
    ids: bytes  # uint32
    samples: bytes  # int64, one for each id
    counter: int | None


class Advantages(Event, frozen=True):
    ids: bytes  # uint32
    flags: bytes  # one for each id
    peaks: bytes  # float32: each id's advantage of the largest size
    malformed: str | None
    malformed_ids: tuple[int, ...]


class Snapshot(Event, frozen=True):
    """Each id set is stored as its difference from the previous snapshot of that table in that file."""

    instance: str
    sizes: tuple[int, int]
    nonzero_change: bytes
    stale_change: bytes

    def identity(self) -> tuple[object, ...]:
        return (Snapshot, self.time, self.source, self.rollout, self.attempt, self.instance, self.sizes)


class StepEnd(Event, frozen=True):
    outcomes: tuple[tuple[int, tuple[str, ...]], ...]  # cell, and an outcome for each rank


class Checksum(Event, frozen=True):
    parameters: bytes
    buffers: bytes
    optimizer: bytes


class EngineSync(Event, frozen=True):
    engines: tuple[bytes, ...]


class Reconfigure(Event, frozen=True):
    healed: tuple[int, ...]
    healed_from: int | None
    alive: tuple[int, ...]


class MetricEvent(Event, frozen=True):
    names: str  # joined by NUL, and shared between the events of a file
    values: bytes  # float64


AnyEvent = Allocation | Advantages | Snapshot | StepEnd | Checksum | EngineSync | Reconfigure | MetricEvent
