"""The events of all files as one history for each model: in order, each once, without what a restart undid."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeVar

from pyroaring import BitMap

from rlverdict.evidence.events import (
    Advantages,
    Allocation,
    Checksum,
    EngineSync,
    Event,
    MetricEvent,
    Reconfigure,
    Snapshot,
    StepEnd,
)

E = TypeVar("E", bound=Event)


def attempt_of(event: Event) -> int:
    return event.attempt or 0


@dataclass
class Rollout:
    number: int
    events: dict[type[Event], list[Event]] = field(default_factory=lambda: defaultdict(list))

    def of(self, kind: type[E], attempt: int | None = None) -> list[E]:
        events = self.events.get(kind, [])
        return [e for e in events if isinstance(e, kind) and attempt in (None, attempt_of(e))]

    @property
    def final_attempt(self) -> int:
        return max(map(attempt_of, [*self.of(Allocation), *self.of(Advantages)]), default=0)

    @property
    def allocation(self) -> Allocation | None:
        """Of the final attempt."""
        return next(iter(self.of(Allocation, self.final_attempt)), None)

    @property
    def step_end(self) -> StepEnd | None:
        """Of the final attempt. A step end names no attempt, but follows its allocation."""
        ends, allocation = self.of(StepEnd), self.allocation
        if not ends or (allocation and attempt_of(allocation) and ends[-1].time < allocation.time):
            return None
        return ends[-1]

    @property
    def normal_cells(self) -> dict[int, int]:
        """The cells whose ranks all ended the rollout normally, with their number of ranks."""
        outcomes = end.outcomes if (end := self.step_end) else ()
        return {cell: len(ranks) for cell, ranks in outcomes if set(ranks) == {"normal"}}


@dataclass
class History:
    model: str | None
    events: list[Event]
    rollouts: dict[int, Rollout]  # in ascending order
    restarts: dict[int, Event]  # by the first rollout of the new job

    def of(self, kind: type[E]) -> list[E]:
        return [event for event in self.events if isinstance(event, kind)]


def histories(events: Iterable[Event]) -> list[History]:
    by_model: dict[str | None, dict[object, Event]] = defaultdict(dict)
    # Of two copies the shorter path is cited: "main.jsonl", not "main (1).jsonl".
    for event in sorted(events, key=lambda e: (e.time, len(e.path), e.path, e.line)):
        by_model[event.source.model].setdefault(event.identity(), event)
    return [_history(model, list(by_model[model].values())) for model in sorted(by_model, key=str)]


def _history(model: str | None, events: list[Event]) -> History:
    relaunches = _relaunches(events)
    events = _surviving(events, relaunches)
    rollouts: dict[int, Rollout] = {}
    restarts: dict[int, Event] = {}
    first_sync: Event | None = None
    for event in events:
        if event.rollout is None:
            if isinstance(event, EngineSync) and rollouts:  # a job's first sync, but not the log's
                first_sync = event
            continue
        if first_sync and event.rollout not in rollouts:
            restarts[event.rollout], first_sync = first_sync, None
        if event.rollout not in rollouts:
            rollouts[event.rollout] = Rollout(event.rollout)
        rollouts[event.rollout].events[type(event)].append(event)
    restarts |= {relaunch.rollout or 0: relaunch for relaunch in relaunches}
    return History(model, events, dict(sorted(rollouts.items())), dict(sorted(restarts.items())))


def _relaunches(events: list[Event]) -> list[Allocation]:
    """The allocations that are later in time than another, but not later in (rollout, attempt)."""
    allocations = [event for event in events if isinstance(event, Allocation)]
    allocations.sort(key=lambda a: (a.time, a.rollout, attempt_of(a)))
    return [
        later
        for earlier, later in pairwise(allocations)
        if later.time > earlier.time
        and (later.rollout or 0, attempt_of(later)) <= (earlier.rollout or 0, attempt_of(earlier))
    ]


def _surviving(events: list[Event], relaunches: list[Allocation]) -> list[Event]:
    kept: list[Event] = []
    pending, undone_from, generating = list(relaunches), None, None
    for event in reversed(events):
        while pending and pending[-1].time > event.time:
            generating = pending.pop().rollout or 0
            undone_from = generating if undone_from is None else min(undone_from, generating)
        rollout = event.rollout
        if rollout is None and undone_from is not None:
            # The new job logs its first rollout's generation before it allocates; what is older is the old job's.
            rollout = generated_rollout(event)
            if generating is not None and rollout is not None:
                generating, rollout = None if rollout <= generating else generating, None
        elif undone_from is not None and rollout is not None:
            generating = None
        if undone_from is None or rollout is None or rollout < undone_from:
            kept.append(event)
    return kept[::-1]


def generated_rollout(event: Event) -> int | None:
    """The rollout manager's metrics name their rollout only as a value."""
    if not isinstance(event, MetricEvent):
        return None
    step = dict(zip(event.names.split("\0"), memoryview(event.values).cast("d"), strict=True)).get("rollout/step")
    return int(step) if step is not None and step.is_integer() else None


def is_training(rollout: Rollout) -> bool:
    """Whether the trainer, and not only an engine or the rollout manager, logged this rollout."""
    kinds = (Allocation, Advantages, Snapshot, StepEnd, Checksum, Reconfigure)
    return any(kind in rollout.events for kind in kinds) or any(e.attempt is not None for e in rollout.of(MetricEvent))


class Tables:
    """Rebuilds the id sets of snapshots. Visiting them in order costs one step each."""

    def __init__(self, events: Iterable[Event]) -> None:
        self._chains: dict[object, list[Snapshot]] = defaultdict(list)
        self._places: dict[int, int] = {}
        self._cursors: dict[object, tuple[int, BitMap, BitMap]] = {}
        for event in events:  # each file's events are in the order of its lines
            if isinstance(event, Snapshot):
                chain = self._chains[event.path, event.source, event.instance]
                self._places[id(event)] = len(chain)
                chain.append(event)

    def read(self, snapshot: Snapshot) -> tuple[BitMap, BitMap]:
        """The nonzero ids and the stale ids."""
        key = (snapshot.path, snapshot.source, snapshot.instance)
        here, nonzero, stale = self._cursors.get(key) or (-1, BitMap(), BitMap())
        there = self._places[id(snapshot)]
        for link in self._chains[key][min(here, there) + 1 : max(here, there) + 1]:
            nonzero = nonzero ^ BitMap.deserialize(link.nonzero_change)
            stale = stale ^ BitMap.deserialize(link.stale_change)
        self._cursors[key] = (there, nonzero, stale)
        return nonzero, stale
