"""The jobs in one model's event log, and the events that no later job supersedes."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

from rlverdict.model.verdict import Citation
from rlverdict.trial.events import (
    Allocation,
    EngineComparison,
    EngineSync,
    Event,
    JobStart,
    MetricEvent,
    RecorderFailure,
)
from rlverdict.trial.jobs import Restart, superseded_from

_NAMED_FOR_THE_ROLLOUT_BEFORE = (EngineSync, EngineComparison, RecorderFailure)


@dataclass
class _Job:
    events: list[Event] = field(default_factory=list)
    reached: dict[object, tuple[int, int]] = field(default_factory=dict)  # by stream: rollout and attempt
    has_synced_afresh: bool = False  # since its last rollout, the engines took a job's opening weights

    @property
    def rollouts(self) -> list[int]:
        return [number for event in self.events if (number := _counted_rollout(event)) is not None]

    def has_ended_before(self, event: Event, position: tuple[int, int] | None) -> bool:
        """One process writes one type of event in the order of the rollouts, so going back takes a new job."""
        if position is None or not self.reached:
            return False
        if isinstance(event, JobStart):
            return True
        if self.has_synced_afresh and all(position[0] > rollout for rollout, _ in self.reached.values()):
            return True
        before = self.reached.get(_stream(event), (position[0] - 1, 0))
        comes_once = isinstance(event, Allocation) or event.rollout is None
        return position < before or (comes_once and position == before and event.time > self.events[-1].time)

    def add(self, event: Event, position: tuple[int, int] | None) -> None:
        self.events.append(event)
        if position is not None:
            self.reached[_stream(event)] = position
            self.has_synced_afresh = False
        elif isinstance(event, EngineSync) and event.rollout is None:
            self.has_synced_afresh = True


def surviving(events: list[Event]) -> tuple[list[Event], list[Restart]]:
    """`events` are in order of time."""
    jobs = _jobs(events)
    if not jobs[1:]:
        return events, []
    starts = [min(job.rollouts) for job in jobs[1:]]
    kept: list[Event] = []
    for place, job in enumerate(jobs):
        end = superseded_from(starts[place:])
        kept += [event for event in job.events if (number := _placed_rollout(event)) is None or number < end]
    return kept, [_restart(earlier, job, start) for (earlier, job), start in zip(pairwise(jobs), starts, strict=True)]


def _jobs(events: list[Event]) -> list[_Job]:
    jobs = [_Job()]
    for event in events:
        if jobs[-1].has_ended_before(event, position := _position(event)):
            jobs.append(_Job())
        jobs[-1].add(event, position)
    return jobs


def _restart(earlier: _Job, job: _Job, start: int) -> Restart:
    first, reached = job.events[0], max(earlier.rollouts)
    steps = (step for event in job.events if (step := _stated(event, "train/step")) is not None)
    where = Citation(path=first.path, line=first.line)
    return Restart(where, start, next(steps, None), undone_to=reached if reached >= start else None)


def _stream(event: Event) -> object:
    """The events of one stream are in order. Metrics have a stream for each set of names."""
    if isinstance(event, Allocation):
        return Allocation
    return event.source, event.names if isinstance(event, MetricEvent) else type(event)


def _position(event: Event) -> tuple[int, int] | None:
    if (number := _counted_rollout(event)) is None:
        return None
    return number, (event.attempt or 0) if isinstance(event, Allocation) else 0


def _counted_rollout(event: Event) -> int | None:
    """The rollout that a job has come to. A sync or an evaluation may be named for the one before."""
    if isinstance(event, _NAMED_FOR_THE_ROLLOUT_BEFORE):
        return None
    return generated_rollout(event) if event.rollout is None else event.rollout


def _placed_rollout(event: Event) -> int | None:
    if event.rollout is not None:
        return event.rollout
    generated = generated_rollout(event)
    return _stated(event, "eval/step") if generated is None else generated


def generated_rollout(event: Event) -> int | None:
    """The rollout manager's metrics name their rollout only as a value."""
    return _stated(event, "rollout/step")


def _stated(event: Event, axis: str) -> int | None:
    if not isinstance(event, MetricEvent) or axis not in (names := event.names.split("\0")):
        return None
    step: float = memoryview(event.values).cast("d")[names.index(axis)]
    return int(step) if step.is_integer() else None
