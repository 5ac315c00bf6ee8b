"""Comparisons that could not be made."""

from __future__ import annotations

from collections import defaultdict

from rlverdict.checks import inputs
from rlverdict.checks.metrics import band
from rlverdict.checks.metrics.facts import Compared
from rlverdict.checks.rule import Breach, Rule, Unchecked
from rlverdict.policy import LATEST_PASSING
from rlverdict.words import counted, listed, span


@Rule(
    "metrics.nothing-compared",
    "gap",
    detects="A baseline was given, but no point was compared with it.",
    matters="A comparison of nothing always agrees.",
    causes="The baseline has no metrics, `include` matches none, or the runs share no name or no step.",
    action="Check the baseline's location and the globs. For runs of two trainers, rename their metrics.",
    tuning="`[metrics] include`, `exclude` and `[metrics.rename]`.",
)
def nothing_compared(facts: Compared) -> list[Breach] | None:
    runs = facts.subject.baselines
    empty: dict[Rule | None, list[str | None]] = defaultdict(list)
    for run in runs:
        if not run.curves.by_key:
            empty[inputs.metrics_gap([run], bool(run.curves.ambiguous))].append(run.baseline)
    if empty:
        return [
            Breach(f"Nothing was compared with the baseline {listed(urls)}: it has no metrics.", explained_by=gap)
            for gap, urls in empty.items()
        ]
    if not runs or facts.points or facts.too_short:
        return None
    gap = inputs.metrics_gap([facts.trial, *runs], any(run.curves.ambiguous for run in (facts.trial, *runs)))
    if facts.pairs or gap:
        why = "trial and baseline have no finite value of one metric at one step"
    else:
        why = "no metric of the baseline is among those that the policy includes"
    return [Breach(f"Nothing was compared: {why}.", explained_by=gap)]


@Rule(
    "metrics.evidence-incomplete",
    "gap",
    detects=(
        "In an event log, a rollout that ended normally has no train/* metrics, though another has;"
        " or their event is torn."
    ),
    matters="A NaN or a departure from the baseline in that rollout would go unseen.",
    causes="The cell that logs metrics died at that moment, or its file was not uploaded whole.",
    action="Upload the whole events folder, or read that cell's own log.",
)
def evidence_incomplete(facts: Compared) -> list[Breach] | None:
    return [
        Breach(
            f"The {'baseline' if hole.run.baseline else 'trial'} lacks train/* metrics of"
            f" {span('rollout', hole.first, hole.last)}, which was trained.",
            [hole.run.cite(r.step_end) for r in [hole.log.rollouts.get(hole.first)] if r and r.step_end],
            step=hole.first,
            last_step=hole.last,
            rollout=hole.first,
            count=hole.last - hole.first + 1,
            model=hole.log.model,
        )
        for hole in facts.holes
    ]


@Rule(
    "metrics.noise-unknown",
    "gap",
    detects="Band mode has fewer than three baselines, or no metric with eight steps that all runs share.",
    matters="Without a measure of the noise between seeds, no departure can be called large.",
    causes="Too few baselines were given, or some of them lack the metrics.",
    action='Give three or more runs that differ only by seed, or use `mode = "window"` with a tolerance.',
)
def noise_unknown(facts: Compared) -> list[Breach] | None:
    if facts.policy.mode != "band":
        return None
    if (count := len(facts.usable_baselines)) < band.MIN_BASELINES:
        return [
            Breach(
                f"Noise cannot be estimated from {counted(count, 'baseline')}: band mode needs {band.MIN_BASELINES}."
            )
        ]
    if facts.too_short and not facts.points:
        why = f"no metric has {band.MIN_POINTS} steps that the trial and {band.MIN_BASELINES} baselines share"
        return [Breach(f"Noise cannot be estimated: {why}.")]
    return None


@Rule(
    "metrics.no-baseline-yet",
    "warning",
    detects=f'The policy asks for `baseline = "{LATEST_PASSING}"`, but no earlier trial of the experiment has passed.',
    matters="Only the rules that need no baseline were applied.",
    causes="This is the experiment's first trial, or the earlier ones failed or have not been checked.",
    action="Nothing, for a first trial. Otherwise run `rlverdict sweep`, which checks trials in order.",
    tuning="Make it a gap under `[rules]` if no trial may pass uncompared.",
)
def no_baseline_yet(facts: Compared) -> list[Breach] | None:
    if LATEST_PASSING not in facts.subject.policy.baseline or facts.subject.baselines:
        return None
    return Unchecked(
        [Breach("No earlier trial of this experiment has passed, so there is no baseline to compare with.")]
    )
