"""Each model's checksums, arranged for comparison."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise

from rlverdict.checks import inputs
from rlverdict.checks.outcome import Outcome
from rlverdict.checks.rule import Subject
from rlverdict.checks.witness.completeness import reviews
from rlverdict.evidence.events import Checksum, EngineSync
from rlverdict.evidence.history import History, Rollout, attempt_of
from rlverdict.evidence.logged_metrics import gradient_norms
from rlverdict.evidence.run import Run
from rlverdict.evidence.scan import Problem

FROZEN_SYNCS = 3
Rank = tuple[str, int]
# Two syncs in a row, and whether the trainer moved between them, if that is known.
Step = tuple[EngineSync, EngineSync, bool | None]


@dataclass
class Weights:
    log: History
    syncs: list[EngineSync]  # in order of time
    replicas: dict[int, list[list[Checksum]]] = field(default_factory=dict)  # by rollout: groups that must agree
    parameters: dict[int, dict[Rank, bytes]] = field(default_factory=dict)  # at the end of each rollout
    lacks: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    lacking_cells: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    left_to_witness: bool = False

    @property
    def by_rollout(self) -> dict[int | None, EngineSync]:
        return {sync.rollout: sync for sync in self.syncs}

    def repeats(self) -> Iterator[list[Step]]:
        """Each stretch of syncs that changed nothing."""
        for same, group in groupby(self.steps, key=lambda step: set(step[0].engines) == set(step[1].engines)):
            if same:
                yield list(group)

    @cached_property
    def steps(self) -> list[Step]:
        numbered = sorted((s for s in self.by_rollout.values() if s.rollout is not None), key=lambda s: s.rollout or 0)
        first = [sync for sync in self.syncs[:1] if sync.rollout is None]  # the log's, not a resumed job's
        numbers = list(self.log.rollouts)
        return [(before, sync, self._moved(before, sync, numbers)) for before, sync in pairwise(first + numbered)]

    def _moved(self, before: EngineSync, sync: EngineSync, numbers: list[int]) -> bool | None:
        start = 0 if before.rollout is None else bisect_right(numbers, before.rollout)
        between = numbers[start : bisect_right(numbers, sync.rollout or 0)]
        norms = [norm for number in between for norm in gradient_norms(self.log.rollouts[number])]
        old = {} if before.rollout is None else self.parameters.get(before.rollout, {})
        new = self.parameters.get(sync.rollout or 0, {})
        signs = [any(old[rank] != new[rank] for rank in shared)] if (shared := old.keys() & new.keys()) else []
        signs += [any(0 < abs(norm) < math.inf for norm in norms)] if norms else []
        return all(signs) if signs else None

    def rollout_of(self, sync: EngineSync) -> int:
        """A job's first sync names no rollout: it is placed at the one that it serves."""
        later = (e.rollout for e in self.log.events if e.time >= sync.time and e.rollout is not None)
        return next(later, 0) if sync.rollout is None else sync.rollout


@dataclass
class Checksums:
    subject: Subject
    models: list[Weights]
    baselines: list[tuple[Run, list[Weights]]]

    @property
    def run(self) -> Run:
        return self.subject.trial


def prepare(subject: Subject) -> Checksums:
    def models(run: Run) -> list[Weights]:
        return [_weights(log, run) for log in run.logs]

    baselines = subject.baselines if subject.policy.weights.match_baseline else ()
    return Checksums(subject, models(subject.trial), [(run, models(run)) for run in baselines])


def _weights(log: History, run: Run) -> Weights:
    weights = Weights(log, [sync for sync in log.of(EngineSync) if any(sync.engines)])
    components = {(event.source.cell or 0, event.source.component) for event in log.events}
    for rollout in log.rollouts.values():
        _arrange(rollout, weights, components)
    _note_missing_syncs(weights, run.problems("events"))
    _note_missing_ranks(weights)
    if weights.lacks and (reviewed := reviews(log, run.problems("events"))):
        whole = {review.rollout.number for review in reviewed if not review.lacks and not review.silent_cells}
        for number in weights.lacks.keys() - whole:
            if reviewed[0].rollout.number <= number <= reviewed[-1].rollout.number:
                del weights.lacks[number]
                weights.left_to_witness = True
    return weights


def _note_missing_syncs(weights: Weights, problems: list[Problem]) -> None:
    log = weights.log
    synced = [sync.rollout for sync in weights.syncs if sync.rollout is not None]
    if len(synced) == 1 and weights.syncs[0].rollout is None:  # the job's first sync gives the spacing
        synced.insert(0, min(log.rollouts) - 1)
    job_ends = {max(log.rollouts, default=0), *(restart - 1 for restart in log.restarts)}
    paths = {sync.path for sync in weights.syncs}
    torn = {p.rollout for p in problems if p.event_type == "inference_engine_weight_checksum" and p.path in paths}
    # A job need not sync after its last rollout, but a torn event shows that it did.
    for number in (_missing(synced, log) - job_ends) | (log.rollouts.keys() & torn).difference(synced):
        weights.lacks[number].append("the engines' checksums")
    for sync in weights.syncs:
        if not all(sync.engines):
            weights.lacks[weights.rollout_of(sync)].append("one engine's checksums")
    for repeats in weights.repeats():
        if sum(moved is None for *_, moved in repeats) >= FROZEN_SYNCS:
            why = "a gradient norm or the trainer's checksums, to tell why the engines' weights stay the same"
            weights.lacks[weights.rollout_of(repeats[0][1])].append(why)


def _note_missing_ranks(weights: Weights) -> None:
    """Checksums that every cell lacks, so that none has fewer than its peers."""
    log = weights.log
    ranks = {rank for own in weights.parameters.values() for rank in own if rank[0] != "critic"}
    partial = {number for number, own in weights.parameters.items() if not ranks <= own.keys()}
    for number in (_missing(list(weights.parameters), log) | partial) & log.rollouts.keys():
        if len(log.rollouts[number].normal_cells) > 1:
            weights.lacks[number].append("checksums of every replica")


def _arrange(rollout: Rollout, weights: Weights, components: set[tuple[int, str]]) -> None:
    checksums = [c for c in rollout.of(Checksum) if c.parameters or c.buffers or c.optimizer]
    attempts = sorted(set(map(attempt_of, checksums)))
    for attempt in attempts:
        cells: dict[int, dict[Rank, list[Checksum]]] = defaultdict(lambda: defaultdict(list))
        most: dict[Rank, int] = defaultdict(int)
        for checksum in checksums:
            if attempt_of(checksum) == attempt:
                rank = (checksum.source.component, checksum.source.rank)
                (own := cells[checksum.source.cell or 0][rank]).append(checksum)
                most[rank] = max(most[rank], len(own))
        # A cell is measured by the components that it has anywhere in the log: not every cell need hold a critic.
        whole = {
            cell: ranks
            for cell, ranks in sorted(cells.items())
            if all(len(ranks.get(r, ())) == n for r, n in most.items() if (cell, r[0]) in components)
        }
        for rank in sorted(most):
            group = [ranks[rank][-1] for ranks in whole.values() if rank in ranks]
            if len(group) > 1:
                weights.replicas.setdefault(rollout.number, []).append(group)
            if group:
                weights.parameters.setdefault(rollout.number, {})[rank] = group[0].parameters
        if attempt == attempts[-1]:
            for cell in sorted(rollout.normal_cells.keys() - whole.keys()):
                weights.lacks[rollout.number].append(f"checksums of cell {cell}")
                weights.lacking_cells[rollout.number].add(cell)
            if attempt < rollout.final_attempt and len(rollout.normal_cells) > 1 and _precede_retry(checksums, rollout):
                weights.lacks[rollout.number].append("the final attempt's checksums")


def _precede_retry(checksums: list[Checksum], rollout: Rollout) -> bool:
    return rollout.allocation is not None and checksums[-1].time < rollout.allocation.time


def _missing(logged: list[int], log: History) -> set[int]:
    """The rollouts at which the regular spacing of `logged` calls for one more."""
    have = sorted(set(logged))
    steps = [later - earlier for earlier, later in pairwise(have)]
    if not steps:
        return set()
    # A job may sync once more when it ends, but only a settled rhythm shows that to be an exception.
    numbers = list(log.rollouts)
    rhythm = [have[0] - numbers[0] + 1, *steps[:-1]]
    spacing = min(steps[:-1] if len(set(rhythm)) < len(rhythm) else steps)
    due = {number for number in numbers if (number - have[0]) % spacing == 0}
    # Of a stretch that is absent altogether, the first is enough.
    due |= {earlier + spacing for earlier, later in pairwise(have) if later - earlier > spacing}
    return due - set(have) - {numbers[0] if spacing > 1 else None}


def describe(checksums: Checksums) -> Outcome:
    models = checksums.models
    runs = [checksums.run, *(run for run, _ in checksums.baselines)]
    witness_rules = ["witness.evidence-incomplete", "witness.snapshot-missing"]
    return Outcome(
        findings=[finding for run in runs for finding in inputs.file_findings(run, run.problems("events"))],
        hindered_by=witness_rules if any(model.left_to_witness for model in models) else [],
        coverage={"rollouts": sum(len(m.replicas) for m in models), "syncs": sum(len(m.syncs) for m in models)},
    )
