"""Snapshots and other witness events that should be in the log, and are not."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from rlverdict.checks.rule import Breach, Rule
from rlverdict.checks.witness.completeness import Review
from rlverdict.checks.witness.facts import Traces
from rlverdict.words import listed, named, runs, span


@Rule(
    "witness.snapshot-missing",
    "error",
    detects="A cell ended a rollout normally, but wrote no snapshot for it, though its other events are there.",
    matters="A snapshot follows every optimizer step, so the cell reported success without taking one.",
    causes="The optimizer step was skipped, or the witness was not attached again after a healing.",
    action="Read the cell's own log around that rollout.",
)
def snapshot_missing(traces: Traces) -> list[Breach] | None:
    breaches = []
    for replay in traces.replays:
        silent = {review.rollout.number: review for review in replay.reviews if review.silent_cells}
        for first, last in runs(silent):
            cells = {cell for number in range(first, last + 1) for cell in silent[number].silent_cells}
            breaches.append(
                Breach(
                    f"{named('cell', cells)} ended {span('rollout', first, last)} normally,"
                    " but wrote no witness snapshot.",
                    [traces.run.cite(silent[first].anchor)],
                    step=first,
                    last_step=last,
                    rollout=first,
                    count=last - first + 1,
                    cells=cells,
                    model=replay.log.model,
                )
            )
    return breaches or None


@dataclass
class _Hole:
    first: int
    last: int
    lacks: list[str]
    cells: set[int]
    review: Review


@Rule(
    "witness.evidence-incomplete",
    "gap",
    detects=(
        "A rollout lacks its allocation, step end, advantages or some snapshots, is absent between two others,"
        " or reuses ids before they have gone stale."
    ),
    matters="The samples that depend on the missing records are not judged.",
    causes=(
        "The job died mid-rollout, or a rank's file was not uploaded. A sample without advantages may have been"
        " in no batch at all. Ids come round too soon in a small ring, or when a resume does not restore its position."
    ),
    action=(
        "Upload the whole events folder. Follow a sample that has no advantages with `rlverdict trace`. Give the ring"
        " room for four rollouts, and call the recorder's `load_state_dict` on resume."
    ),
)
def evidence_incomplete(traces: Traces) -> list[Breach] | None:
    breaches = []
    for replay in traces.replays:
        holes: list[_Hole] = []
        for hole in _holes(replay.reviews):
            if holes and holes[-1].last + 1 == hole.first:
                holes[-1].last = hole.last
                holes[-1].cells |= hole.cells
            else:
                holes.append(hole)
        breaches += [
            Breach(
                f"{span('rollout', hole.first, hole.last)} cannot be judged in full:"
                f" {'' if hole.first == hole.last else f'at rollout {hole.first} '}the log lacks"
                f" {listed(dict.fromkeys(hole.lacks), 3)}.",
                [traces.run.cite(hole.review.anchor)],
                step=hole.first,
                last_step=hole.last,
                rollout=hole.first,
                count=hole.last - hole.first + 1,
                cells=hole.cells,
                model=replay.log.model,
            )
            for hole in holes
        ]
    return breaches


def _holes(reviews: list[Review]) -> Iterator[_Hole]:
    previous = None
    for review in reviews:
        number = review.rollout.number
        if previous is not None and number > previous + 1:
            yield _Hole(previous + 1, number - 1, ["every event of the trainer"], set(), review)
        if review.lacks:
            yield _Hole(number, number, review.lacks, set(review.lacking_cells), review)
        previous = number
