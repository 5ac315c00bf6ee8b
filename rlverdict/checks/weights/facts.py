"""Each model's checksums, arranged for comparison."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

from rlverdict.checks import inputs
from rlverdict.checks.outcome import Outcome
from rlverdict.checks.rule import Subject
from rlverdict.checks.witness.completeness import reviews
from rlverdict.evidence.events import Checksum, EngineSync
from rlverdict.evidence.history import History, Rollout, attempt_of, is_training
from rlverdict.evidence.run import Run

Rank = tuple[str, int]


@dataclass
class Weights:
    log: History
    syncs: list[EngineSync]  # in order of time
    replicas: dict[int, list[list[Checksum]]] = field(
        default_factory=dict
    )  # by rollout: groups that must agree
    parameters: dict[int, dict[Rank, bytes]] = field(default_factory=dict)  # at the end of each rollout
    lacks: dict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    lacking_cells: dict[int, set[int]] = field(default_factory=lambda: defaultdict(set))
    left_to_witness: bool = False

    @property
    def by_rollout(self) -> dict[int | None, EngineSync]:
        return {sync.rollout: sync for sync in self.syncs}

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
    for rollout in log.rollouts.values():
        _arrange(rollout, weights)
    for number in _missing([sync.rollout for sync in weights.syncs if sync.rollout is not None], log):
        weights.lacks[number].append("the engines' checksums")
    for sync in weights.syncs:
        if not all(sync.engines):
            weights.lacks[weights.rollout_of(sync)].append("one engine's checksums")
    for number in _missing(list(weights.parameters), log):
        if len(log.rollouts[number].normal_cells) > 1:
            weights.lacks[number].append("the replicas' checksums")
    if weights.lacks:
        reported = {
            r.rollout.number for r in reviews(log, run.problems("events")) if r.lacks or r.silent_cells
        }
        for number in reported & weights.lacks.keys():
            del weights.lacks[number]
            weights.left_to_witness = True
    return weights


def _arrange(rollout: Rollout, weights: Weights) -> None:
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
        # A cell is measured by the components that it has: not every cell need hold a critic.
        whole = {
            cell: ranks
            for cell, ranks in sorted(cells.items())
            if all(len(ranks.get(r, ())) == n for r, n in most.items() if r[0] in {own[0] for own in ranks})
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
            if (
                attempt < rollout.final_attempt
                and len(rollout.normal_cells) > 1
                and _precede_retry(checksums, rollout)
            ):
                weights.lacks[rollout.number].append("the final attempt's checksums")


def _precede_retry(checksums: list[Checksum], rollout: Rollout) -> bool:
    return rollout.allocation is not None and checksums[-1].time < rollout.allocation.time


def _missing(logged: list[int], log: History) -> list[int]:
    """The trained rollouts at which the regular spacing of `logged` calls for one more."""
    have = sorted(set(logged))
    steps = [later - earlier for earlier, later in pairwise(have)]
    if not steps:
        return []
    spacing = min(steps[:-1] or steps)  # a job may sync once more when it ends
    if (
        len(steps) > 1
        and steps[-1] < spacing
        and not steps[0] % steps[-1]
        and len(set(steps[:-1])) == len(steps) - 1
    ):
        spacing = steps[-1]  # too few to call the last one an exception
    trained = [number for number, rollout in log.rollouts.items() if is_training(rollout)] or list(
        log.rollouts
    )
    due = (n for n in trained if (n - have[0]) % spacing == 0)
    # A job need not sync after its last rollout, nor, at a wider spacing, after its first.
    optional = {trained[-1], trained[0] if spacing > 1 else None, *(restart - 1 for restart in log.restarts)}
    return sorted(set(due) - set(have) - optional)


def describe(checksums: Checksums) -> Outcome:
    models = checksums.models
    runs = [checksums.run, *(run for run, _ in checksums.baselines)]
    witness_rules = ["witness.evidence-incomplete", "witness.snapshot-missing"]
    return Outcome(
        findings=[finding for run in runs for finding in inputs.file_findings(run, run.problems("events"))],
        hindered_by=witness_rules if any(model.left_to_witness for model in models) else [],
        coverage={
            "rollouts": sum(len(m.replicas) for m in models),
            "syncs": sum(len(m.syncs) for m in models),
        },
    )
