"""Checksums that should be in the log, and are not."""

from __future__ import annotations

from rlverdict.checks.rule import Breach, Rule, stretches
from rlverdict.checks.weights.engine_rules import baseline_syncs
from rlverdict.checks.weights.facts import Checksums
from rlverdict.words import counted, listed, span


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
def evidence_incomplete(checksums: Checksums) -> list[Breach] | None:
    breaches = []
    for model in checksums.models:
        examined = {*model.replicas, *(sync.rollout for sync in model.syncs if sync.rollout is not None)}
        for stretch in stretches(examined, set(model.lacks)):
            first, last = stretch[0], stretch[-1]
            end = model.log.rollouts[first].step_end if first in model.log.rollouts else None
            breaches.append(
                Breach(
                    f"The weights of {span('rollout', first, last)} cannot be compared in full: the log lacks"
                    f" {listed(model.lacks[first])}.",
                    [checksums.run.cite(end)] if end else [],
                    step=first,
                    last_step=last,
                    rollout=first,
                    count=len(stretch),
                    cells={cell for number in stretch for cell in model.lacking_cells[number]},
                    model=model.log.model,
                )
            )
    return breaches


@Rule(
    "weights.baseline-incomplete",
    "gap",
    detects=(
        "The policy demands the baseline's weights, but trial and baseline do not have checksums of the same syncs."
    ),
    matters="Equality was asked for, and could not be shown.",
    causes="No baseline was given, the engines' checksums are not logged, or one run is shorter.",
    action="Give a baseline, and log the engines' checksums in both runs.",
    tuning="Applies only with `[weights] match_baseline = true`.",
)
def baseline_incomplete(checksums: Checksums) -> list[Breach] | None:
    if not checksums.subject.policy.weights.match_baseline:
        return None
    pairs = [pair for model in checksums.models for pair in baseline_syncs(checksums, model)]
    lone = [sync or peers[0][1] for sync, peers in pairs if not (sync and peers)]
    start = "The policy demands that the engines' weights equal the baseline's, but"
    if not checksums.baselines:
        return [Breach(f"{start} there is no baseline.")]
    if len(lone) == len(pairs):
        return [Breach(f"{start} no sync has checksums on both sides.")]
    message = f"{start} {counted(len(lone), 'sync')} can be found on one side only."
    first, last = (lone[0].rollout, lone[-1].rollout) if lone else (None, None)
    return [Breach(message, step=first, last_step=last, rollout=first, count=len(lone))] if lone else []
