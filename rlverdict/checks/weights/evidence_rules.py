"""Checksums that should be in the log, and are not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby

from rlverdict.checks.weights.engine_rules import baseline_syncs
from rlverdict.checks.weights.facts import Checksums
from rlverdict.model.phrases import counted, listed
from rlverdict.rules.over_rollouts import over_rollouts, rollouts_of
from rlverdict.rules.rule import NOTHING_TO_JUDGE, Breach, Result, Rule, stretches
from rlverdict.trial.checksums import Weights
from rlverdict.trial.holes import Hole
from rlverdict.trial.witness_records import witnessed


@Rule(
    "weights.evidence-incomplete",
    "gap",
    detects=(
        "A cell that ended normally has fewer checksums than its peers, or a sync is missing from its regular spacing."
    ),
    matters="Weights that were not compared may have differed; and a sync without a record may not have happened.",
    causes="A file was not uploaded whole, or the sync was skipped.",
    action="Upload the whole events folder, or read the controller's log at that rollout.",
)
def evidence_incomplete(checksums: Checksums) -> Result:
    breaches = [breach for model in checksums.models if model.holes for breach in _incomplete(checksums, model)]
    return Result(sum(len(model.replicas) + len(model.syncs) for model in checksums.models), breaches)


def _incomplete(checksums: Checksums, model: Weights) -> Iterator[Breach]:
    """Where a rollout lacks witness records too, one missing file is the likely cause of both."""
    lacking: dict[int, list[Hole]] = defaultdict(list)
    for hole in model.holes:
        lacking[hole.rollouts[0]].append(hole)
    causes: dict[int, list[Hole]] = defaultdict(list)
    if found := witnessed(model.log, checksums.run.problems("events")):
        for hole in (*found.holes, *(hole for records in found.rollouts for hole in records.silent)):
            for number in filter(hole.rollouts.__contains__, lacking) if hole.last_rollout else hole.rollouts:
                causes[number].append(hole)
    examined = {*model.replicas, *(sync.rollout for sync in model.syncs if sync.rollout is not None)}
    for stretch in stretches(examined, lacking):
        for _, group in groupby(stretch, key=lambda number: bool(causes[number])):
            numbers = list(group)
            holes = [hole for number in numbers for hole in lacking[number]]
            lacks = listed(hole.why for hole in lacking[numbers[0]])
            message = f"The weights of {rollouts_of(holes)} cannot be compared in full: the log lacks {lacks}."
            yield over_rollouts(holes, message, [hole for number in numbers for hole in causes[number]])


@Rule(
    "weights.baseline-incomplete",
    "gap",
    detects=(
        "The policy demands the baseline's weights, but trial and baseline do not have checksums of the same syncs."
    ),
    matters="Equality was asked for, and could not be shown.",
    causes=(
        "No baseline was given, the engines' checksums are not logged, one run is shorter, or the baseline's"
        " own engines disagree."
    ),
    action="Give a baseline, and log the engines' checksums in both runs.",
    tuning="Applies only with `[weights] match_baseline = true`.",
    live="at the end",
)
def baseline_incomplete(checksums: Checksums) -> Result:
    if not checksums.subject.policy.weights.match_baseline:
        return NOTHING_TO_JUDGE
    pairs = [pair for model in checksums.models for pair in baseline_syncs(checksums, model)]
    lone = [sync or peers[0][1] for sync, peers in pairs if not (sync and peers)]
    # A sync after which the baseline's own engines disagree has no weights to be equal to.
    split = [peers[0][1] for sync, peers in pairs if sync and peers and all(len(set(p.engines)) > 1 for _, p in peers)]
    start = "The policy demands that the engines' weights equal the baseline's, but"
    if not checksums.baselines:
        return Result(0, [Breach(f"{start} there is no baseline.")])
    if len(lone) == len(pairs):
        return Result(0, [Breach(f"{start} no sync has checksums on both sides.")])
    reasons = (
        (lone, f"{start} {counted(len(lone), 'sync')} can be found on one side only."),
        (split, f"{start} the baseline's own engines disagree after {counted(len(split), 'sync')}."),
    )
    breaches = [
        Breach(message, step=syncs[0].rollout, last_step=syncs[-1].rollout, rollout=syncs[0].rollout, count=len(syncs))
        for syncs, message in reasons
        if syncs
    ]
    return Result(len(pairs), breaches)
