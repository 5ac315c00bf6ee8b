from __future__ import annotations

from rlverdict.checks.health.facts import Health
from rlverdict.model.finding import Finding
from rlverdict.rules.rule import Findings, Rule
from rlverdict.trial import progress
from rlverdict.trial.metric_holes import steps_of
from rlverdict.trial.run import METRIC_KINDS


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
def stopped_early(facts: Health) -> Findings:
    run, demanded = facts.run, facts.policy.planned_steps
    plan = progress.planned(run) if demanded is None else progress.Planned(demanded, "the policy", [])
    if not plan or not (end := progress.reached(run)):
        return 0
    if end.step + end.unlogged + plan.slack >= plan.step:
        return 1
    curves = progress.training_curves(run)
    holes = [
        *run.unreadable(*METRIC_KINDS),
        *run.ambiguous(lambda curve: curve.steps[-1] >= plan.step),
        *(hole for hole in run.metric_holes if any(steps_of(hole, curve)[1] >= plan.step for curve in curves)),
    ]
    message = f"The run ends at step {end.step}, but {plan.by} plans for it to reach step {plan.step}."
    cited, short = [end.where, *plan.where], plan.step - end.step
    yield Finding.of(message, cited, step=end.step, rollout=end.rollout, count=short, excused_by=holes)
    return 1
