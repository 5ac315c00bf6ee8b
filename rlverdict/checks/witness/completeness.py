"""Which tables of each rollout can be judged, and what the log lacks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rlverdict.evidence.events import Advantages, Allocation, Checksum, Event, Snapshot, Source
from rlverdict.evidence.history import History, Rollout, attempt_of, is_training
from rlverdict.evidence.scan import Problem
from rlverdict.words import named

Table = tuple[Source, str]


@dataclass
class Review:
    rollout: Rollout
    tables: dict[int, list[Snapshot]] = field(default_factory=dict)  # by cell: each whole table's last snapshot
    lacks: list[str] = field(default_factory=list)  # each completes "the log lacks ..."
    lacking_cells: set[int] = field(default_factory=set)
    silent_cells: list[int] = field(default_factory=list)  # ended normally, yet wrote no snapshot
    final_is_known: bool = True
    advantages_are_whole: bool = True

    @cached_property
    def steps(self) -> Counter[Source]:
        return Counter(checksum.source for checksum in self.rollout.of(Checksum, self.rollout.final_attempt))

    def lack(self, what: str, cell: int | None = None) -> None:
        self.lacks.append(what)
        if cell is not None:
            self.lacking_cells.add(cell)

    @property
    def anchor(self) -> Event:
        """The record to cite for something that is not there."""
        rollout = self.rollout
        return rollout.step_end or rollout.allocation or next(e for es in rollout.events.values() for e in es)


def is_witnessed(log: History) -> bool:
    return any(isinstance(event, Allocation | Advantages | Snapshot) for event in log.events)


def reviews(log: History, problems: Sequence[Problem]) -> list[Review]:
    if not is_witnessed(log):
        return []
    habits = _Habits(log, problems)
    return [habits.review(rollout) for rollout in log.rollouts.values() if is_training(rollout)]


def _by_table(snapshots: Iterable[Snapshot]) -> dict[Table, list[Snapshot]]:
    tables: dict[Table, list[Snapshot]] = defaultdict(list)
    for snapshot in snapshots:
        tables[snapshot.source, snapshot.instance].append(snapshot)
    return tables


class _Habits:
    """What each cell logs in the rest of the run, against which one rollout's evidence is measured."""

    def __init__(self, log: History, problems: Sequence[Problem]) -> None:
        self._unreadable = {problem.path for problem in problems if not problem.torn}
        self._torn = [problem for problem in problems if problem.torn]
        self._paths: dict[int | None, set[str]] = defaultdict(set)
        self._advantage_ranks: dict[int | None, set[Source]] = defaultdict(set)
        self._last_rollout: dict[str, int] = {}
        for event in log.events:
            self._paths[event.source.cell].add(event.path)
            if event.rollout is not None:
                self._last_rollout[event.path] = event.rollout
            if isinstance(event, Advantages):
                self._advantage_ranks[event.source.cell].add(event.source)
        self._most: dict[int | None, dict[Table, int]] = defaultdict(dict)
        for rollout in log.rollouts.values():
            for table, snapshots in _by_table(rollout.of(Snapshot, rollout.final_attempt)).items():
                most = self._most[table[0].cell]
                most[table] = max(most.get(table, 0), len(snapshots))

    def review(self, rollout: Rollout) -> Review:
        review, normal = Review(rollout), rollout.normal_cells
        by_cell: dict[int | None, list[Snapshot]] = defaultdict(list)
        for snapshot in rollout.of(Snapshot):
            by_cell[snapshot.source.cell].append(snapshot)
        review.final_is_known = all(attempt_of(s) <= rollout.final_attempt for s in rollout.of(Snapshot))
        if not rollout.allocation or not review.final_is_known:
            review.lack("the allocation of ids")
        if not rollout.step_end:
            review.lack("the step end")
        elif not normal:
            review.lack("a cell that ended normally")
        tables = {cell: _by_table(self._final(by_cell[cell], rollout)) for cell in normal}
        peers: dict[str, int] = defaultdict(int)
        for own in tables.values():
            for (source, _), snapshots in own.items():
                peers[source.component] = max(peers[source.component], len(snapshots))
        for cell, own in tables.items():
            if own:
                self._review_tables(review, cell, own, peers)
            elif by_cell[cell] or cell not in self._paths or self._unreadable or self._is_torn(cell, rollout):
                review.lack(f"the snapshots of cell {cell}", cell)
                review.advantages_are_whole &= cell in self._paths
            else:
                review.silent_cells.append(cell)
        self._review_advantages(review)
        return review

    @staticmethod
    def _final(snapshots: list[Snapshot], rollout: Rollout) -> list[Snapshot]:
        """Those of the cell's highest attempt, unless they were taken before the final one began."""
        highest, allocation = max(map(attempt_of, snapshots), default=0), rollout.allocation
        since = allocation.time if allocation and highest < attempt_of(allocation) else float("-inf")
        return [s for s in snapshots if attempt_of(s) == highest and s.time >= since]

    def _review_tables(
        self, review: Review, cell: int, own: dict[Table, list[Snapshot]], peers: dict[str, int]
    ) -> None:
        ranks, expected = {source.rank for source, _ in own}, review.rollout.normal_cells[cell]
        if len(ranks) < expected:
            absent = named("rank", set(range(expected)) - ranks)
            review.lack(f"the snapshots of {absent} of cell {cell}", cell)
            # A rank that never logged may have held the only nonzero shard of a response.
            review.advantages_are_whole &= len({source.rank for source, _ in self._most[cell]}) >= expected
        elif lacking := sorted(self._most[cell].keys() - own.keys()):
            review.lack(f"the table {lacking[0][1]} of cell {cell}, rank {lacking[0][0].rank}", cell)
        for table, snapshots in own.items():
            due = peers[table[0].component]
            # A checksum follows each step too, so more of them show a step whose snapshot every table lacks.
            if (
                review.steps[table[0]] > due
                or self._unreadable & self._paths[cell]
                or self._is_torn(cell, review.rollout)
            ):
                due = max(due, self._most[cell].get(table, 0))
            if len(snapshots) < due:
                review.lack(f"a snapshot of cell {cell}, rank {table[0].rank}", cell)
            else:
                review.tables.setdefault(cell, []).append(snapshots[-1])

    def _review_advantages(self, review: Review) -> None:
        rollout = review.rollout
        logged = {event.source for event in rollout.of(Advantages, rollout.final_attempt)}
        for cell in sorted({*rollout.normal_cells, *(source.cell or 0 for source in logged)}):
            if absent := self._advantage_ranks[cell] - logged:
                review.advantages_are_whole = False
                if cell in rollout.normal_cells:
                    review.lack(f"the advantages of {named('rank', (s.rank for s in absent))} of cell {cell}", cell)

    def _is_torn(self, cell: int, rollout: Rollout) -> bool:
        """Whether a torn event, or the end of the file after one, may have taken this rollout's snapshots."""
        for tear in self._torn:
            if tear.path not in self._paths[cell]:
                continue
            if tear.at_end and rollout.number >= self._last_rollout.get(tear.path, 0):
                return True
            if not tear.at_end and tear.rollout in (rollout.number, None):
                return True
        return False
