"""Advantages that are not numbers, or cannot be matched with their samples."""

from __future__ import annotations

from collections.abc import Iterator

from rlverdict.checks.witness.facts import Traces
from rlverdict.checks.witness.ledger import samples_of
from rlverdict.checks.witness.replay import flags_of
from rlverdict.model.phrases import named
from rlverdict.rules.rule import Breach, Result, Rule
from rlverdict.trial.event_log import Rollout
from rlverdict.trial.events import NONFINITE, Advantages


@Rule(
    "witness.malformed-advantages",
    "error",
    detects="A rank's advantages and witness ids do not line up: unequal in number, mixed within a sample, or absent.",
    matters="Tokens may be trained with another sample's advantage.",
    causes="An off-by-one in packing, padding or context-parallel splitting.",
    action="Open the cited event, and compare the two lists sample by sample.",
)
def malformed_advantages(traces: Traces) -> Result:
    breaches = []
    for replay in traces.replays:
        for rollout in (records.rollout for records in replay.witnessed.rollouts):
            if bad := [event for event in rollout.of(Advantages, rollout.final_attempt) if event.malformed]:
                samples, source = samples_of(rollout.allocation) if rollout.allocation else {}, bad[0].source
                breaches.append(
                    Breach(
                        f"The advantages that cell {source.cell}, rank {source.rank} logged in rollout"
                        f" {rollout.number} are malformed: {bad[0].malformed}.",
                        list(map(traces.run.cite, bad)),
                        step=rollout.number,
                        rollout=rollout.number,
                        samples={samples[w] for event in bad for w in event.malformed_ids if w in samples},
                        cells={event.source.cell or 0 for event in bad},
                        model=replay.model,
                    )
                )
    return Result(_advantages(traces), breaches)


@Rule(
    "witness.nonfinite-advantage",
    "error",
    detects="An advantage is null, NaN or infinite.",
    matters="One such value makes the whole step's gradient NaN, or makes the trainer skip the step.",
    causes="A reward function returned NaN, or a group's standard deviation of 0 was divided by.",
    action="Look at the rewards of the sample's group; `rlverdict trace TRIAL --sample N` gives the records.",
)
def nonfinite_advantage(traces: Traces) -> Result:
    breaches = [
        Breach(
            f"In rollout {records.rollout.number}, the advantage of {named('sample', samples)} is not a finite number."
            if samples
            else f"In rollout {records.rollout.number}, an advantage is not a finite number.",
            list(map(traces.run.cite, events)),
            step=records.rollout.number,
            rollout=records.rollout.number,
            samples=samples,
            cells={event.source.cell or 0 for event in events},
            model=replay.model,
        )
        for replay in traces.replays
        for records in replay.witnessed.rollouts
        for samples, events in _nonfinite(records.rollout)
    ]
    return Result(_advantages(traces), breaches)


def _nonfinite(rollout: Rollout) -> Iterator[tuple[set[int], list[Advantages]]]:
    final = rollout.of(Advantages, rollout.final_attempt)
    if events := [event for event in final if max(event.flags, default=0) & NONFINITE]:
        samples = samples_of(rollout.allocation) if rollout.allocation else {}
        yield ({samples[w] for w, flag in flags_of(rollout).items() if flag & NONFINITE and w in samples}, events)


def _advantages(traces: Traces) -> int:
    return sum(len(records.attempts[-1].advantages) for each in traces.replays for records in each.witnessed.rollouts)
