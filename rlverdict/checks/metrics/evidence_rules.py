"""Comparisons that could not be made."""

from __future__ import annotations

from rlverdict.checks.metrics import band
from rlverdict.checks.metrics.facts import Compared
from rlverdict.model.phrases import counted
from rlverdict.model.policy import RECENT_PASSING
from rlverdict.rules.over_rollouts import over_rollouts, rollouts_of
from rlverdict.rules.rule import NOTHING_TO_JUDGE, Breach, Result, Rule
from rlverdict.trial.holes import Hole
from rlverdict.trial.run import METRIC_KINDS, Run


@Rule(
    "metrics.nothing-compared",
    "gap",
    detects="A baseline was given, but no point was compared with it.",
    matters="A comparison of nothing always agrees.",
    causes="The baseline has no metrics, `include` matches none, or the runs share no name or no step.",
    action="Check the baseline's location and the globs. For runs of two trainers, rename their metrics.",
    tuning="`[metrics] include`, `exclude` and `[metrics.rename]`.",
)
def nothing_compared(facts: Compared) -> Result:
    runs = facts.subject.baselines
    if empty := [run for run in runs if not run.curves.by_key]:
        breaches = [
            Breach(f"Nothing was compared with the baseline {run.baseline}: it has no metrics.", excused_by=_holes(run))
            for run in empty
        ]
        return Result(len(runs), breaches)
    if not runs or facts.points or facts.too_short or facts.is_waiting:
        return Result(len(runs))
    holes = [hole for run in facts.runs for hole in _holes(run)]
    if facts.pairs or holes:
        why = "trial and baseline have no finite value of one metric at one step"
    else:
        why = "no metric of the baseline is among those that the policy includes"
    return Result(len(runs), [Breach(f"Nothing was compared: {why}.", excused_by=holes)])


def _holes(run: Run) -> list[Hole]:
    return [*run.unreadable(*METRIC_KINDS), *run.ambiguous()]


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
def evidence_incomplete(facts: Compared) -> Result:
    breaches = [
        over_rollouts(
            [hole],
            f"The {'baseline' if hole.baseline else 'trial'} lacks {hole.why} of {rollouts_of([hole])},"
            " which was trained.",
        )
        for run in facts.runs
        for hole in run.metric_holes
    ]
    return Result(sum(len(log.rollouts) for run in facts.runs for log in run.logs), breaches)


@Rule(
    "metrics.noise-unknown",
    "gap",
    detects="Band mode has fewer than three baselines, or no metric with eight steps that all runs share.",
    matters="Without a measure of the noise between seeds, no departure can be called large.",
    causes="Too few baselines were given, or some of them lack the metrics.",
    action='Give three or more runs that differ only by seed, or use `mode = "window"` with a tolerance.',
)
def noise_unknown(facts: Compared) -> Result:
    awaits_baselines = RECENT_PASSING in facts.subject.policy.baseline and not facts.subject.baselines
    if facts.policy.mode != "band" or awaits_baselines:
        return NOTHING_TO_JUDGE
    if (count := len(facts.usable_baselines)) < band.MIN_BASELINES:
        why = f"from {counted(count, 'baseline')}: band mode needs {band.MIN_BASELINES}"
        return Result(count, [Breach(f"Noise cannot be estimated {why}.")])
    if facts.too_short and not facts.points and not facts.trial.is_live:
        why = f"no metric has {band.MIN_POINTS} steps that the trial and {band.MIN_BASELINES} baselines share"
        return Result(count, [Breach(f"Noise cannot be estimated: {why}.")])
    return Result(count)


@Rule(
    "metrics.no-baseline-yet",
    "warning",
    detects="The policy takes earlier passing trials as baselines, but there is none yet, or too few for a band.",
    matters="Only the rules that need no baseline were applied.",
    causes="This is the experiment's first trial, or the earlier ones failed or have not been checked.",
    action="Nothing, for a first trial. Otherwise run `rlverdict sweep`, which checks trials in order.",
    tuning="Make it a gap under `[rules]` if no trial may pass uncompared.",
)
def no_baseline_yet(facts: Compared) -> Result:
    if not facts.subject.policy.follows_earlier_trials or facts.subject.baselines:
        return NOTHING_TO_JUDGE
    few = f"Fewer than {band.MIN_BASELINES} earlier trials of this experiment have"
    start = few if facts.policy.mode == "band" else "No earlier trial of this experiment has"
    return Result(0, [Breach(f"{start} passed, so there is no baseline to compare with.")])
