"""Inference engines that serve other weights than they should."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

from rlverdict.checks.weights.facts import Checksums
from rlverdict.model.phrases import counted, named, span
from rlverdict.model.verdict import Citation
from rlverdict.rules.rule import Breach, Result, Rule, stretches
from rlverdict.trial.checksums import FROZEN_SYNCS, Weights
from rlverdict.trial.events import EngineSync
from rlverdict.trial.run import Run


def _breach(checksums: Checksums, model: Weights, message: str, syncs: list[EngineSync], *more: Citation) -> Breach:
    rollouts = [model.rollout_of(sync) for sync in syncs]
    return Breach(
        message,
        [checksums.run.cite(syncs[0]), *more],
        step=rollouts[0],
        last_step=rollouts[-1],
        rollout=rollouts[0],
        count=len(syncs),
        model=model.log.model,
    )


def _when(syncs: list[EngineSync]) -> str:
    first, last = syncs[0].rollout, syncs[-1].rollout
    if first is None or last is None:
        return "at the job's first sync" if len(syncs) == 1 else f"at {counted(len(syncs), 'sync')} in a row"
    return f"after {span('rollout', first, last)}"


@Rule(
    "weights.engine-mismatch",
    "error",
    detects="The inference engines hold different weights after one sync.",
    matters="Some samples come from a policy other than the one that they are trained as.",
    causes="An engine missed a broadcast, timed out, or was restarted from the initial checkpoint.",
    action="Read that engine's log at the sync; the cited event shows which tensors differ.",
)
def engine_mismatch(checksums: Checksums) -> Result:
    breaches, compared = [], 0
    for model in checksums.models:
        syncs = [sync for sync in model.syncs if sum(map(bool, sync.engines)) > 1]
        compared += len(syncs)
        bad = {place for place, sync in enumerate(syncs) if len(set(filter(None, sync.engines))) > 1}
        for stretch in stretches(range(len(syncs)), bad):
            chosen = [syncs[place] for place in stretch]
            engines = chosen[0].engines
            odd = named("engine", (i for i, digest in enumerate(engines) if digest and digest != engines[0]))
            breaches.append(
                _breach(checksums, model, f"The weights of {odd} differ from engine 0's {_when(chosen)}.", chosen)
            )
    return Result(compared, breaches)


@Rule(
    "weights.engine-frozen",
    "error",
    detects="The engines' weights stay the same over three or more further syncs, while the trainer's change.",
    matters="Every later sample comes from an old policy, and the curves can look normal for a long time.",
    causes="The sync sends a stale buffer or an unmerged adapter, or the engine ignores names that it does not know.",
    action="Trace one weight update from the trainer to an engine, starting at the first repeat.",
)
def engine_frozen(checksums: Checksums) -> Result:
    breaches, judged = [], 0
    for model in checksums.models:
        moves = sum(bool(update.trainer_moved) for update in model.updates)
        judged += moves if moves >= FROZEN_SYNCS else 0
        for repeats in model.repeats():
            if len(chosen := [sync for _, sync, moved in repeats if moved]) >= FROZEN_SYNCS:
                message = (
                    f"The engines' weights did not change in {len(chosen)} syncs, {_when(chosen)}, while"
                    " training went on."
                )
                breaches.append(_breach(checksums, model, message, chosen, checksums.run.cite(repeats[0].before)))
    return Result(judged, breaches)


@Rule(
    "weights.engines-vanished",
    "warning",
    detects="A sync has the checksums of fewer engines than an earlier sync of the same job.",
    matters="An engine that is left out of the syncs, but still serves requests, goes on with old weights unseen.",
    causes="An engine died or was scaled down; or it stopped answering the controller.",
    action="See in the router's log whether that engine still takes requests.",
)
def engines_vanished(checksums: Checksums) -> Result:
    breaches = []
    for model in checksums.models:
        starts = sorted(restart.place for restart in model.log.restarts)
        most: dict[int, EngineSync] = {}  # by job
        short: dict[int, EngineSync] = {}  # by the place of a sync: the earlier one that had more
        for place, sync in enumerate(model.syncs):
            job = bisect_right(starts, model.rollout_of(sync))
            fullest = most[job] = max(most.get(job, sync), sync, key=lambda each: len(each.engines))
            if len(sync.engines) < len(fullest.engines):
                short[place] = fullest
        for stretch in stretches(range(len(model.syncs)), short):
            syncs, fullest = [model.syncs[place] for place in stretch], short[stretch[0]]
            message = f"Only {len(syncs[0].engines)} of {len(fullest.engines)} engines report weights {_when(syncs)}."
            breaches.append(_breach(checksums, model, message, syncs, checksums.run.cite(fullest)))
    return Result(sum(len(model.syncs[1:]) for model in checksums.models), breaches)


@Rule(
    "weights.baseline-mismatch",
    "error",
    detects="The engines' weights after a sync differ from the baseline's. Only with `match_baseline`.",
    matters="A deterministic run, with or without recovered faults, must reproduce its baseline bit for bit.",
    causes="Recovery changed the data, its order or the optimizer's state; or a kernel is not deterministic.",
    action="Look at what the timeline shows in, and just before, the first rollout that differs.",
    tuning="`[weights] match_baseline = true` turns it on. With several baselines, one must match.",
)
def baseline_mismatch(checksums: Checksums) -> Result:
    breaches, compared = [], 0
    for model in checksums.models:
        syncs = [(sync, peers) for sync, peers in baseline_syncs(checksums, model) if sync and peers]
        compared += len(syncs)
        # Engines that disagree with each other have their own finding.
        bad = {
            i for i, (sync, peers) in enumerate(syncs) if not any(set(sync.engines) & set(p.engines) for _, p in peers)
        }
        for stretch in stretches(range(len(syncs)), bad):
            chosen, (run, peer) = [syncs[place][0] for place in stretch], syncs[stretch[0]][1][0]
            message = f"The engines' weights differ from the baseline's {_when(chosen)}."
            breaches.append(_breach(checksums, model, message, chosen, run.cite(peer)))
    return Result(compared, breaches)


def baseline_syncs(
    checksums: Checksums, model: Weights
) -> Iterator[tuple[EngineSync | None, list[tuple[Run, EngineSync]]]]:
    """For each rollout after which either side synced: the trial's sync, and the baselines'."""
    alone = sum(bool(each.syncs) for each in checksums.models) == 1 and model.syncs
    peers = [
        (run, peer.by_rollout)
        for run, models in checksums.baselines
        for peer in models
        if peer.log.model == model.log.model or (alone and sum(bool(each.syncs) for each in models) == 1)
    ]
    trial = model.by_rollout
    for number in sorted({n for syncs in (trial, *(syncs for _, syncs in peers)) for n in syncs if n is not None}):
        sync, others = trial.get(number), [(run, syncs[number]) for run, syncs in peers if number in syncs]
        yield sync, [(run, other) for run, other in others if not sync or sync.is_folded == other.is_folded]
