"""Runs that did less than they were meant to."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rlverdict.checks.health.facts import Health
from rlverdict.model.phrases import counted, listed
from rlverdict.model.policy import Role
from rlverdict.rules import inputs
from rlverdict.rules.at_steps import at_steps
from rlverdict.rules.rule import NOTHING_TO_JUDGE, Breach, Result, Rule
from rlverdict.trial import progress
from rlverdict.trial.curves import Curve
from rlverdict.trial.events import JobFinish, JobStart
from rlverdict.trial.metric_holes import steps_of
from rlverdict.trial.run import METRIC_KINDS

_VITAL: tuple[Role, ...] = ("loss", "grad_norm", "reward", "learning_rate")
_SILENT_STEPS = 10


@Rule(
    "health.stopped-early",
    "error",
    detects="The last step is below the planned one, where the artifacts or the policy state a plan.",
    matters="A job can exit 0 without finishing, and its last checkpoint then passes for the final model.",
    causes="A time limit, a data loader that ran dry after a resume, early stopping, or an upload made too soon.",
    action="Read the end of the job's log.",
    tuning="`[health] planned_steps` is the number of the last step, and overrides the trainer's own plan.",
    live="at the end",
)
def stopped_early(facts: Health) -> Result:
    run, demanded = facts.run, facts.policy.health.planned_steps
    plan = progress.planned(run) if demanded is None else progress.Planned(demanded, "the policy", [])
    if not plan or not (end := progress.reached(run)):
        return NOTHING_TO_JUDGE
    if end.step + end.unlogged + plan.slack >= plan.step:
        return Result(1)
    curves = progress.training_curves(run)
    holes = [
        *run.unreadable(*METRIC_KINDS),
        *run.ambiguous(lambda curve: curve.steps[-1] >= plan.step),
        *(hole for hole in run.metric_holes if any(steps_of(hole, curve)[1] >= plan.step for curve in curves)),
    ]
    message = f"The run ends at step {end.step}, but {plan.by} plans for it to reach step {plan.step}."
    cited, short = [end.where, *plan.where], plan.step - end.step
    return Result(1, [Breach(message, cited, step=end.step, rollout=end.rollout, count=short, excused_by=holes)])


@Rule(
    "health.job-unfinished",
    "gap",
    detects="The recorder logged the start of the last job, but not its end on every rank.",
    matters="The job died, is still running, or lost its last uploads. What it did log may be sound.",
    causes="Pre-emption, a crash between two rollouts, a store that was down, or a loop that never calls `finish()`.",
    action="Read the end of the job's log, and resume it.",
    live="at the end",
)
def job_unfinished(facts: Health) -> Result:
    run, breaches = facts.run, []
    for log in run.logs:
        for start in log.of(JobStart)[-1:]:
            finished = {finish.source for finish in log.of(JobFinish) if finish.time >= start.time}
            if len(finished) < start.cells * start.ranks and not stopped_early.apply(facts).breaches:
                last = max(log.rollouts)
                where = f" on {counted(start.cells * start.ranks - len(finished), 'rank')}" if finished else ""
                message = f"The job never finished{where}: its log ends at rollout {last}."
                cited, unread = [run.cite(log.events[-1]), run.cite(start)], run.unreadable("events")
                breaches.append(Breach(message, cited, step=last, rollout=last, model=log.model, excused_by=unread))
    return Result(0, breaches)


@Rule(
    "health.metric-stopped",
    "gap",
    detects="The loss, the gradient norm or the reward stops being logged, while the others go on in the same file.",
    matters="Some trainers leave out a value that is not finite, so this is what a NaN looks like there.",
    causes=(
        "The value became NaN, the trainer died while its orchestrator went on, or the logging was changed at a resume."
    ),
    action="Read the job's log at that step.",
)
def metric_stopped(facts: Health) -> Result:
    breaches, examined = [], 0
    for training in facts.trainings:
        vital = [series.curve for role in _VITAL if (series := training.main(role)) and not series.curve.from_log]
        examined += len(vital[1:])
        stopped = [(curve, other) for curve in vital for other in vital if _goes_on_after(other, curve)]
        if stopped and stopped[0][0].role != "learning_rate":
            curve, other = stopped[0]
            names = listed(dict.fromkeys(each.name for each, _ in stopped))
            message = (
                f"Nothing is logged for {names} after step {curve.steps[-1]}, though {other.name} goes on to"
                f" step {other.steps[-1]}."
            )
            later = other.steps[other.steps > curve.steps[-1]]
            breach = at_steps(other, later, message, curve.cite(curve.steps[-1]))
            breaches.append(replace(breach, metric=curve.name, excused_by=facts.run.unreadable(*METRIC_KINDS)))
    return Result(examined, breaches)


def _goes_on_after(other: Curve, curve: Curve) -> bool:
    """By the order of writing too, as two metrics may count their steps differently."""
    last = max(curve.parts, key=lambda part: part.steps.max())
    rows = np.concatenate([np.empty(0, np.int64), *(part.rows for part in other.parts if part.path == last.path)])
    later = int(np.sum(rows > last.rows.max()))
    kept_pace = len(other.steps) - later <= 1.5 * len(curve.steps) + 1
    return later >= 3 and kept_pace and other.steps[-1] - curve.steps[-1] >= max(_SILENT_STEPS, 3 * curve.interval)


@inputs.STARTS_LATE
def starts_late(facts: Health) -> Result:
    """An event log that starts late is an incident on the timeline."""
    curves = facts.run.curves.in_role("loss", "grad_norm", "reward") or progress.training_curves(facts.run)
    if not curves or facts.run.curves.from_events:
        return NOTHING_TO_JUDGE
    curve = min(curves, key=lambda curve: curve.steps[0])
    first = curve.steps[:1]
    if len(curve.steps) < 2 or first[0] <= 2 * curve.interval + 1:
        return Result(1)
    message = f"The metrics begin at step {first[0]}. The steps before it are not in the trial, and are not judged."
    return Result(1, [replace(at_steps(curve, first, message), metric=None)])


@inputs.LIMIT_UNUSED
def limit_unused(facts: Health) -> Result:
    run, policy, breaches = facts.run, facts.policy, []
    unread = run.unreadable(*METRIC_KINDS)
    if policy.health.planned_steps is not None and not progress.reached(run):
        breaches.append(
            inputs.unused("planned_steps", "the trial has no metrics", excused_by=[*unread, *run.ambiguous()])
        )
    demands = {"min_healings": bool(policy.recovery.min_healings), "a sequence": policy.recovery.sequence is not None}
    for name in (name for name, is_set in demands.items() if is_set and not run.logs):
        breaches.append(inputs.unused(name, "the trial has no event log", excused_by=unread))
    return Result(0, breaches)
