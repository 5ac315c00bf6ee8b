"""Samples that did not train, that trained though they should not have, or that trained twice."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterator

from pyroaring import BitMap64

from rlverdict.checks.witness.anomaly import ABSENCES, Anomaly, Fault
from rlverdict.checks.witness.facts import Traces
from rlverdict.checks.witness.replay import Replay
from rlverdict.model import limits
from rlverdict.model.phrases import counted, named
from rlverdict.rules.rule import Breach, Result, Rule
from rlverdict.trial.events import Allocation

_SHIFT = 2**62  # a bitmap holds no negative index


@Rule(
    "witness.sample-lost",
    "error",
    detects="A sample with a nonzero advantage is missing from a replica's witness table.",
    matters="Its gradient never reached that replica, so the model was not trained on the data that you think.",
    causes=(
        "A retry or a micro-batch split dropped it; an all-reduce was skipped; a healed cell copied old state;"
        " the learning rate was 0; or the trainer masks whole samples on purpose."
    ),
    action=(
        "Run `rlverdict trace TRIAL --sample N`. Lost on every cell, it was dropped before the backward pass;"
        " on some, look at the all-reduce and at healings."
    ),
    tuning=(
        "`[witness] masked_samples = true` makes a loss on every cell a warning."
        " `rollout_data/` excuses removed samples, and the recorder those that the loss masks or clips."
    ),
)
def sample_lost(traces: Traces) -> Result:
    return _result(traces, ABSENCES)


@Rule(
    "witness.unexpected-sample",
    "error",
    detects="A witness table shows a sample of a discarded attempt, one of zero advantage, or an id never allocated.",
    matters="The model was updated with a gradient that should have been thrown away, or should not exist.",
    causes=(
        "Gradients were not cleared before a retry; a KL or entropy term trains zero-advantage samples;"
        " or ids were mixed up between samples."
    ),
    action="The message gives which of the three it is. `rlverdict trace TRIAL --sample N` shows the attempts.",
    tuning=(
        '`[witness] zero_advantage = "either"` where the loss has a KL or entropy term; or `regularised=True`'
        " in the recorder."
    ),
)
def unexpected_sample(traces: Traces) -> Result:
    return _result(traces, ("zero-advantage", "discarded", "never-allocated"))


def _result(traces: Traces, faults: tuple[Fault, ...]) -> Result:
    breaches = [breach for replay in traces.replays for breach in _of_model(traces, replay, faults)]
    return Result(sum(replay.samples + len(replay.anomalies) for replay in traces.replays), breaches)


def _of_model(traces: Traces, replay: Replay, faults: tuple[Fault, ...]) -> Iterator[Breach]:
    groups: dict[tuple[int, tuple[int, ...], bool, bool], list[Anomaly]] = defaultdict(list)
    for anomaly in replay.anomalies:
        if anomaly.fault in faults:
            groups[anomaly.rollout, anomaly.cells, anomaly.fault == "masked", bool(anomaly.excused_by)].append(anomaly)
    # A warning, or a breach that may be excused, must not use up a sample's one report.
    reported: dict[tuple[bool, bool], BitMap64] = defaultdict(BitMap64)
    for (rollout, cells, masked, in_doubt), anomalies in sorted(groups.items()):
        sentences, samples, unallocated = [], [], 0
        for anomaly in anomalies:
            new = sorted({sample for sample in anomaly.samples if sample + _SHIFT not in reported[masked, in_doubt]})
            reported[masked, in_doubt].update(sample + _SHIFT for sample in new)
            unallocated += len(anomaly.ids) if anomaly.fault == "never-allocated" else 0
            if new or anomaly.fault == "never-allocated":
                sentences.append(_sentence(anomaly, new))
                samples += new
        if sentences:
            yield Breach(
                " ".join(sentences),
                [traces.run.cite(record) for anomaly in anomalies for record in anomaly.records],
                step=rollout,
                rollout=rollout,
                count=len(samples) + unallocated,
                samples=sorted(samples)[: limits.SAMPLES_IN_FINDING],
                cells=cells,
                model=replay.model,
                only_warns=masked,
                excused_by=[hole for anomaly in anomalies for hole in anomaly.excused_by],
            )


def _sentence(anomaly: Anomaly, samples: list[int]) -> str:
    cells = named("cell", anomaly.cells)
    if anomaly.fault == "never-allocated":
        return (
            f"At rollout {anomaly.rollout},"
            f" a gradient shows in {cells} for witness {named('id', anomaly.ids)}, never allocated."
        )
    who, given = named("Sample", samples), named("rollout", anomaly.given_to)
    was, has, its = ("was", "has", "its gradient") if len(samples) == 1 else ("were", "have", "their gradients")
    if anomaly.fault == "zero-advantage":
        return f"{who} of {given} {has} zero advantage, but {its} reached {cells}."
    if anomaly.fault == "discarded":
        return f"{who} {was} in a discarded attempt of {given}, but {its} from that attempt reached {cells}."
    if anomaly.given_to == {anomaly.rollout}:
        return f"{who} {was} given to {given}, but {its} never reached {cells}."
    return f"{who} {was} given to {given}, but at rollout {anomaly.rollout} {its} {was} missing from {cells}."


@Rule(
    "witness.sample-repeated",
    "warning",
    detects="A sample index is in the final attempts of two rollouts.",
    matters="The data was replayed, so the run saw less of the data set than its step count suggests.",
    causes="The data loader's position was not restored on resume; or a replay buffer is in use.",
    action="Compare the rollout with the run's restarts, and see that the checkpoint holds the loader's state.",
    tuning="Make it an error, or turn it off, under `[rules]`.",
)
def sample_repeated(traces: Traces) -> Result:
    breaches = []
    for replay in traces.replays:
        seen = BitMap64()
        first_in_block: dict[int, list[Allocation]] = defaultdict(list)
        for allocation in filter(None, (records.rollout.allocation for records in replay.witnessed.rollouts)):
            given = BitMap64(sample + _SHIFT for sample in array("q", allocation.samples) if sample >= 0)
            if again := [sample - _SHIFT for sample in given & seen]:
                earlier = next(a for a in first_in_block[again[0] >> 8] if again[0] in array("q", a.samples))
                breaches.append(
                    Breach(
                        f"Rollout {allocation.rollout} repeats {counted(len(again), 'sample')}"
                        f" ({named('sample', again)}),"
                        f" the first of them from rollout {earlier.rollout}.",
                        [traces.run.cite(allocation), traces.run.cite(earlier)],
                        step=allocation.rollout,
                        rollout=allocation.rollout,
                        samples=again,
                        model=replay.model,
                    )
                )
            for block in {(sample - _SHIFT) >> 8 for sample in given - seen}:
                first_in_block[block].append(allocation)
            seen |= given
    return Result(traces.rollouts, breaches)
