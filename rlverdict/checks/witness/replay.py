"""One pass over a model's rollouts, holding each table against what the ledger says it must show."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from pyroaring import BitMap

from rlverdict.checks.witness.completeness import Review
from rlverdict.checks.witness.ledger import Ledger, ids_of, samples_of
from rlverdict.evidence.events import HAS_TOKEN, NONFINITE, NONZERO, Advantages, Allocation, Event, Snapshot
from rlverdict.evidence.history import History, Rollout, Tables, attempt_of
from rlverdict.evidence.logged_metrics import gradient_norms
from rlverdict.policy import Witness
from rlverdict.words import counted, named

Kind = Literal["lost", "masked", "zero-advantage", "discarded", "never-allocated"]
Shown = dict[int, list[tuple[Snapshot, BitMap]]]  # by cell: each table, and its nonzero ids


@dataclass
class Anomaly:
    """Ids that are wrong in the same way, in the same cells."""

    kind: Kind
    rollout: int
    cells: tuple[int, ...]
    ids: BitMap
    samples: array[int]
    given_to: set[int]  # rollouts
    records: list[Event]


@dataclass
class Replay:
    log: History
    reviews: list[Review]
    anomalies: list[Anomaly] = field(default_factory=list)
    rollouts: int = 0
    samples: int = 0
    excused: Counter[str] = field(default_factory=Counter)


def flags_of(rollout: Rollout) -> dict[int, int]:
    """What the final attempt's advantages say of each id, over all ranks and cells."""
    flags: dict[int, int] = defaultdict(int)
    for event in rollout.of(Advantages, rollout.final_attempt):
        for witness, flag in zip(array("I", event.ids), event.flags, strict=True):
            flags[witness] |= flag
    return flags


class Replayer:
    def __init__(self, replay: Replay, tables: Tables, policy: Witness, untrained: Mapping[int, set[int]]) -> None:
        self._replay, self._tables, self._policy = replay, tables, policy
        self._untrained = untrained  # by rollout: the samples that rollout_data shows to have no loss
        self._has_advantages = bool(replay.log.of(Advantages))
        self._ledger = Ledger()
        self._fresh, self._fresh_samples = BitMap(), 0  # what no table has been held against yet
        self._warming_up: list[Anomaly] = []
        self._counter: int | None = None
        self._free = 0

    def run(self) -> None:
        previous = -1
        for review in self._replay.reviews:
            if review.rollout.number != previous + 1:
                self._skip_to(review.rollout)
            self._advance(review)
            previous = review.rollout.number
        # No later rollout was judged. If there is one, it is a reported gap, and may have hidden a warm-up.
        first, *later = self._replay.reviews
        self._replay.anomalies += [a for a in self._warming_up if not later or len(a.cells) < len(first.tables)]

    def _skip_to(self, rollout: Rollout) -> None:
        self._ledger.go_blind()
        after = next((a.counter for a in rollout.of(Allocation)), None)
        if after is None or self._counter is None or after - self._counter > self._free:
            self._ledger.forget_lives()  # the ring may have come round unseen

    def _advance(self, review: Review) -> None:
        rollout, final = review.rollout, review.rollout.final_attempt
        judged = {id(snapshot) for snapshots in review.tables.values() for snapshot in snapshots}
        by_attempt: dict[int, list[Snapshot]] = defaultdict(list)
        for snapshot in rollout.of(Snapshot):
            by_attempt[final if id(snapshot) in judged else min(attempt_of(snapshot), final)].append(snapshot)
        shown: Shown = defaultdict(list)
        previous = -1
        for attempt in sorted({final, *by_attempt, *map(attempt_of, rollout.of(Allocation))}):
            allocations = rollout.of(Allocation, attempt)
            if not allocations or attempt > previous + 1:
                self._ledger.go_blind()
            if not allocations:
                for event in rollout.of(Advantages, attempt):
                    self._ledger.excuse(ids_of(event.ids))
            given = BitMap.union(BitMap(), BitMap(), *(self._allocate(review, each) for each in allocations))
            if not review.final_is_known:
                self._ledger.go_blind()
            gone = BitMap()
            for snapshot in by_attempt[attempt]:
                nonzero, stale = self._tables.read(snapshot)
                gone |= stale
                if id(snapshot) in judged:
                    shown[snapshot.source.cell or 0].append((snapshot, nonzero))
            if attempt == final and (early := given & gone):
                review.lack(f"a ring large enough: {counted(len(early), 'id')} went stale in the same rollout")
            self._ledger.went_stale(gone)
            self._free, previous = len(gone) or self._free, attempt
        if shown:
            self._judge(review, dict(sorted(shown.items())), gone)

    def _allocate(self, review: Review, allocation: Allocation) -> BitMap:
        ledger, ids = self._ledger, ids_of(allocation.ids)
        reused, left_over = ledger.allocate(allocation)
        self._counter = allocation.counter
        if attempt_of(allocation) < review.rollout.final_attempt:
            ledger.discarded |= ids - left_over
        elif review.final_is_known:
            if reused:
                review.lack(f"a ring large enough: {counted(len(reused), 'id')} came round again before going stale")
            present, absent = self._expect(review, samples_of(allocation))
            ledger.must_be_present |= present
            ledger.zero_advantage |= absent - left_over
            self._fresh |= ids
        return ids

    def _expect(self, review: Review, samples: dict[int, int]) -> tuple[BitMap, BitMap]:
        """The ids of a final attempt that must be present, and those that must be absent."""
        rollout, replay = review.rollout, self._replay
        flags, events = flags_of(rollout), rollout.of(Advantages, rollout.final_attempt)
        malformed = any(event.malformed for event in events)
        untrained = self._untrained.get(rollout.number, ())
        present, absent, unknown = BitMap(), BitMap(), []
        for witness, sample in samples.items():
            flag = flags.get(witness, 0) if self._has_advantages else HAS_TOKEN | NONZERO
            if flag & NONFINITE:
                continue  # reported under its own rule
            if flag == HAS_TOKEN and review.advantages_are_whole and not malformed:
                absent.add(witness)
            elif sample in untrained:
                replay.excused["removed, empty or fully masked in rollout_data"] += 1
            elif flag & NONZERO:
                present.add(witness)
            else:
                unknown.append(sample)
        self._fresh_samples += len(samples) - len(unknown)
        if (strangers := flags.keys() - samples.keys()) and not malformed:
            review.lack(f"the allocation of {named('id', strangers)}, for which it has advantages")
        if unknown and not malformed and not (review.lacks and not review.advantages_are_whole):
            review.lack(f"the advantages of {named('sample', unknown)}")
        if not all(abs(norm) < float("inf") for norm in gradient_norms(rollout)):
            replay.excused["in a rollout whose gradient norm is not finite"] += len(present) + len(absent)
            return BitMap(), BitMap()
        if self._policy.zero_advantage == "either":
            replay.excused["of zero advantage, which the policy lets train"] += len(absent)
            return present, BitMap()
        return present, absent

    def _judge(self, review: Review, shown: Shown, stale: BitMap) -> None:
        ledger, replay, number = self._ledger, self._replay, review.rollout.number
        anywhere = BitMap.union(BitMap(), *(nonzero for tables in shown.values() for _, nonzero in tables))
        self._settle_warm_up(shown, anywhere)
        masked = (ledger.must_be_present & self._fresh) - anywhere if self._policy.masked_samples else BitMap()
        wanted: dict[Kind, BitMap] = {
            "lost": ledger.must_be_present - masked,
            "masked": masked,
            "zero-advantage": ledger.zero_advantage & anywhere,
            "discarded": ledger.discarded & anywhere,
            "never-allocated": ledger.never_allocated(anywhere) - stale,
        }
        for kind, ids in wanted.items():
            for anomaly in self._anomalies(kind, number, ids, shown) if ids else ():
                if kind in ("lost", "masked") and review is replay.reviews[0]:
                    self._warming_up.append(anomaly)
                else:
                    replay.anomalies.append(anomaly)
                ledger.reported(anomaly.ids)
        replay.rollouts += 1
        replay.samples += self._fresh_samples
        self._fresh, self._fresh_samples = BitMap(), 0

    def _anomalies(self, kind: Kind, rollout: int, ids: BitMap, shown: Shown) -> list[Anomaly]:
        groups: list[tuple[BitMap, list[Snapshot]]] = [(ids, [])]
        for tables in shown.values():
            # A critic learns from a sample whatever its advantage.
            own = [(s, n) for s, n in tables if kind != "zero-advantage" or s.source.component != "critic"]
            wrong = [(s, ids - nonzero if kind in ("lost", "masked") else ids & nonzero) for s, nonzero in own]
            in_cell = BitMap.union(BitMap(), BitMap(), *(bad for _, bad in wrong))
            if not in_cell:
                continue
            split = []
            for group, snapshots in groups:
                if inside := group & in_cell:
                    split.append((inside, [*snapshots, next(s for s, bad in wrong if bad.intersect(inside))]))
                if outside := group - in_cell:
                    split.append((outside, snapshots))
            groups = split
        return [self._anomaly(kind, rollout, group, snapshots) for group, snapshots in groups if snapshots]

    def _anomaly(self, kind: Kind, rollout: int, ids: BitMap, snapshots: list[Snapshot]) -> Anomaly:
        owners = [] if kind == "never-allocated" else [self._ledger.owner(witness) for witness in ids]
        records: list[Event] = [*snapshots[:4], *(allocation for allocation, _ in owners[:1])]
        samples = array("q", (sample for _, sample in owners))
        cells = tuple(snapshot.source.cell or 0 for snapshot in snapshots)
        return Anomaly(kind, rollout, cells, ids, samples, {a.rollout or 0 for a, _ in owners}, records)

    def _settle_warm_up(self, shown: Shown, anywhere: BitMap) -> None:
        """A first step with a learning rate of 0 leaves its rows to show one rollout late."""
        for anomaly in self._warming_up:
            late = anomaly.ids & anywhere
            if len(anomaly.cells) < len(self._replay.reviews[0].tables) and not shown.keys() & set(anomaly.cells):
                late = BitMap()  # the cells that lacked them are gone, and the others had them in time
            for cell in anomaly.cells:
                for _, nonzero in shown.get(cell, ()):
                    late &= nonzero
            self._replay.excused["of the first rollout, and shown at the next"] += len(late)
            self._ledger.must_be_present |= self._ledger.still_of(anomaly.rollout, late)
            if lost := anomaly.ids - late:
                pairs = zip(anomaly.ids, anomaly.samples, strict=True)
                anomaly.ids, anomaly.samples = lost, array("q", (s for w, s in pairs if w in lost))
                self._replay.anomalies.append(anomaly)
        self._warming_up = []
