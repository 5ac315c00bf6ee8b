"""Snapshots and other witness events that should be in the log, and are not."""

from __future__ import annotations

from collections import defaultdict

from rlverdict.checks.witness.facts import Traces
from rlverdict.model.phrases import listed, named
from rlverdict.rules.over_rollouts import adjoining, over_rollouts, rollouts_of
from rlverdict.rules.rule import Breach, Result, Rule
from rlverdict.trial.events import RecorderFailure


@Rule(
    "witness.snapshot-missing",
    "error",
    detects="A cell ended a rollout normally, but wrote no snapshot for it, though its other events are there.",
    matters="A snapshot follows every optimizer step, so the cell reported success without taking one.",
    causes="The optimizer step was skipped, or the witness was not attached again after a healing.",
    action="Read the cell's own log around that rollout.",
)
def snapshot_missing(traces: Traces) -> Result:
    breaches = [
        over_rollouts(
            holes,
            f"{named('cell', (hole.cell or 0 for hole in holes))} ended {rollouts_of(holes)} normally,"
            " but wrote no witness snapshot.",
        )
        for replay in traces.replays
        for holes in adjoining(hole for records in replay.witnessed.rollouts for hole in records.silent)
    ]
    return Result(sum(replay.rollouts for replay in traces.replays) + len(breaches), breaches)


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
def evidence_incomplete(traces: Traces) -> Result:
    breaches = []
    for holes in (holes for replay in traces.replays for holes in adjoining(replay.holes)):
        first = holes[0].rollout
        place = "" if holes[-1].rollouts[-1] == first else f"at rollout {first} "
        lacks = listed(dict.fromkeys(hole.why for hole in holes if hole.rollout == first), 3)
        breaches.append(
            over_rollouts(holes, f"{rollouts_of(holes)} cannot be judged in full: {place}the log lacks {lacks}.")
        )
    return Result(traces.rollouts, breaches)


@Rule(
    "witness.recorder-failed",
    "gap",
    detects="rlverdict's recorder could not record something, and let the training go on.",
    matters="The rollouts in which that happened are not judged.",
    causes="A full disk, a type of tensor that it cannot read, or a version or subclass of TRL that it cannot follow.",
    action="The message has the cause, and the job's log has it as a warning.",
)
def recorder_failed(traces: Traces) -> Result:
    by_task: dict[str, list[RecorderFailure]] = defaultdict(list)
    for failure in (failure for log in traces.run.logs for failure in log.of(RecorderFailure)):
        by_task[failure.cause.partition(" (")[0]].append(failure)
    breaches = []
    for failures in by_task.values():
        rollouts = sorted({failure.rollout for failure in failures if failure.rollout is not None})
        where = f" in {named('rollout', rollouts)}" if rollouts else ""
        first, last = min(rollouts, default=None), max(rollouts, default=None)
        message, cited = f"The recorder {failures[0].cause}{where}.", list(map(traces.run.cite, failures))
        breaches.append(Breach(message, cited, step=first, last_step=last, rollout=first, count=len(failures)))
    return Result(traces.rollouts, breaches)
