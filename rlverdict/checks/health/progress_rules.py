"""Runs that did less than they were meant to."""

from __future__ import annotations

from dataclasses import replace

from rlverdict.checks import inputs
from rlverdict.checks.curve_breach import at_steps
from rlverdict.checks.health.facts import Health
from rlverdict.checks.rule import NOTHING_TO_JUDGE, Breach, Result, Rule
from rlverdict.evidence import progress
from rlverdict.evidence.events import Reconfigure
from rlverdict.evidence.metric_holes import steps_of
from rlverdict.evidence.run import METRIC_KINDS
from rlverdict.words import counted


@Rule(
    "health.stopped-early",
    "error",
    detects="The last step is below the planned one, where the artifacts or the policy state a plan.",
    matters="A job can exit 0 without finishing, and its last checkpoint then passes for the final model.",
    causes="A time limit, a data loader that ran dry after a resume, early stopping, or an upload made too soon.",
    action="Read the end of the job's log.",
    tuning="`[health] planned_steps` is the number of the last step, and overrides the trainer's own plan.",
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
    if policy.recovery.min_healings and not run.logs:
        breaches.append(inputs.unused("min_healings", "the trial has no event log", excused_by=unread))
    return Result(0, breaches)


@Rule(
    "health.too-few-healings",
    "error",
    detects="The log shows fewer healings of a cell than `[recovery] min_healings` demands.",
    matters="A test of fault tolerance in which no fault fired passes without having tested anything.",
    causes="The fault injector did not run, the run was too short for it, or the crashed cell never came back.",
    action="Read the injector's log, and the crashes on the timeline.",
    tuning="`[recovery] min_healings`; at 0 the rule is off.",
)
def too_few_healings(facts: Health) -> Result:
    run, wanted = facts.run, facts.policy.recovery.min_healings
    if not wanted or not run.logs:
        return NOTHING_TO_JUDGE
    healings = [event for log in run.logs for event in log.of(Reconfigure) if event.healed]
    if len(healings) >= wanted:
        return Result(1)
    message = f"The policy demands {counted(wanted, 'healing')}, but the log shows {len(healings) or 'none'}."
    evidence = list(map(run.cite, healings or run.logs[0].events[-1:]))
    return Result(1, [Breach(message, evidence, count=wanted - len(healings), excused_by=run.unreadable("events"))])
