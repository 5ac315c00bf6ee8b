"""The metric events of a log as series: each rollout's final attempt, placed by step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np

from rlverdict.evidence import names
from rlverdict.evidence.curves import NO_ROLLOUT, Integers, Part, Series
from rlverdict.evidence.events import MetricEvent
from rlverdict.evidence.history import History, Rollout, attempt_of


@lru_cache(maxsize=256)
def metric_names(joined: str) -> tuple[str, ...]:
    return tuple(joined.split("\0"))


def final_metrics(rollout: Rollout) -> list[MetricEvent]:
    events = rollout.of(MetricEvent)
    final, allocation = max(map(attempt_of, events), default=0), rollout.allocation
    if allocation and attempt_of(allocation) > final:
        # The retry logged nothing under its own number. What came before it was discarded.
        return [e for e in events if e.time >= allocation.time or not is_training_metric(e)]
    retried = {name for e in events if attempt_of(e) == final for name in metric_names(e.names)} if final else ()
    return [
        event
        for event in events
        if attempt_of(event) == final
        or (event.attempt is None and not any(name in retried for name in metric_names(event.names)))
    ]


@lru_cache(maxsize=256)
def _gradient_columns(joined: str) -> list[int]:
    return [i for i, name in enumerate(metric_names(joined)) if names.matches(name, names.GRADIENT_NORMS)]


def gradient_norms(rollout: Rollout) -> list[float]:
    events = final_metrics(rollout)
    return [memoryview(e.values).cast("d")[column] for e in events for column in _gradient_columns(e.names)]


def is_training_metric(event: MetricEvent) -> bool:
    return event.names.startswith("train/") or "\0train/" in event.names


def logged_series(logs: list[History]) -> Iterator[Series]:
    # A log of one model is compared with another by metric alone, whatever each calls its model.
    several = sum(any(map(is_training_metric, log.of(MetricEvent))) for log in logs) > 1
    several |= sum(log.model is not None and bool(log.of(MetricEvent)) for log in logs) > 1
    for log in logs:
        yield from _series(log, log.model if several else None)


def _series(log: History, model: str | None) -> Iterator[Series]:
    final = {id(event) for rollout in log.rollouts.values() for event in final_metrics(rollout)}
    groups: dict[tuple[str, str], list[tuple[int, MetricEvent]]] = defaultdict(list)
    for order, event in enumerate(log.of(MetricEvent)):
        if event.rollout is None or id(event) in final:
            groups[event.path, event.names].append((order, event))

    @cache
    def writes(name: str) -> Integers:
        """Where in the log a metric is written, whatever else those events hold."""
        own = (members for (_, joined), members in groups.items() if name in metric_names(joined))
        return np.sort([order for members in own for order, _ in members])

    for (path, joined), members in groups.items():
        orders, events = zip(*members, strict=True)
        columns = metric_names(joined)
        table = np.frombuffer(b"".join(event.values for event in events)).reshape(len(events), len(columns))
        rollouts = np.array([NO_ROLLOUT if event.rollout is None else event.rollout for event in events])
        axes = {
            name.partition("/")[0]: table[:, i]
            for i, name in enumerate(columns)
            if name.endswith("/step") and names.is_step_counter(name)
        }
        order_array, lines = np.array(orders), np.array([event.line for event in events])
        for i, name in enumerate(columns):
            stated = axes.get(name.partition("/")[0], next(iter(axes.values()), np.nan))
            is_stated = np.abs(stated) < 2**62
            steps = np.where(is_stated, stated, rollouts).astype(np.int64)
            if (unplaced := ~is_stated & (rollouts == NO_ROLLOUT)).any():
                steps[unplaced] = np.searchsorted(writes(name), order_array[unplaced])
            known = steps if name.startswith("rollout/") and "rollout" in axes else rollouts
            yield Series(model, name, "", Part(path, steps, table[:, i], order_array, lines, known))
