"""Runs that did less than they were meant to."""

from __future__ import annotations

from collections.abc import Iterator

from rlverdict.checks import inputs
from rlverdict.checks.health.facts import Health
from rlverdict.checks.metrics.holes import holes
from rlverdict.checks.rule import Breach, Rule
from rlverdict.evidence import names
from rlverdict.evidence.curves import Curve
from rlverdict.evidence.events import Reconfigure
from rlverdict.evidence.run import Run
from rlverdict.evidence.scan import MetricFile
from rlverdict.verdict import Citation
from rlverdict.words import counted


def _training_curves(run: Run) -> list[Curve]:
    """The curves on the optimizer's own axis of steps."""
    curves = [curve for curve in run.curves if not names.key(curve.name).startswith(("ray/", "system"))]
    own = [curve for curve in curves if curve.is_named(["train/*"])] if run.curves.from_events else []
    return own or [curve for curve in curves if not names.is_system(curve.name)] or curves


def _reached(run: Run) -> Iterator[tuple[int, Citation, int | None]]:
    states = [
        (file.reached_step, Citation(path=file.path), None)
        for file in run.metric_files
        if file.reached_step is not None
    ]
    other_axis = {file.path for file in run.metric_files if states and _counts_log_calls(file)}
    for curve in _training_curves(run):
        step = int(curve.steps[-1])
        if (where := curve.cite(step)).path not in other_axis:
            yield step, where, curve.rollout_at(step)
    yield from states


def _counts_log_calls(file: MetricFile) -> bool:
    """W&B's `_step` goes up with each call of its logger, so it can be far ahead of the trainer's own step."""
    columns = {names.key(name) for block in file.blocks for name in block.names}
    return "_step" in columns and columns.isdisjoint(("step", "global_step"))


def _plan(facts: Health) -> tuple[int, str, list[Citation]] | None:
    """The number of the last step, who says so, and where."""
    run = facts.run
    if facts.policy.health.planned_steps is not None:
        return facts.policy.health.planned_steps, "the policy", []
    if states := [file for file in run.metric_files if file.planned_step]:
        latest = max(states, key=lambda file: file.reached_step or 0)
        return latest.planned_step or 0, "its trainer state", [Citation(path=latest.path)]
    if run.config and run.config.total_steps:
        # AReaL counts from 0, so its last step is one less than the total.
        from_one = min((curve.steps[0] for curve in _training_curves(run)), default=0) == 1
        return run.config.total_steps - (not from_one), run.config.path, [Citation(path=run.config.path)]
    return None


@Rule(
    "health.stopped-early",
    "error",
    detects="The last step is below the planned one, where the artifacts or the policy state a plan.",
    matters="A job can exit 0 without finishing, and its last checkpoint then passes for the final model.",
    causes="A time limit, a data loader that ran dry after a resume, early stopping, or an upload made too soon.",
    action="Read the end of the job's log.",
    tuning="`[health] planned_steps` is the number of the last step, and overrides the trainer's own plan.",
)
def stopped_early(facts: Health) -> list[Breach] | None:
    run = facts.run
    if not (plan := _plan(facts)) or not (reached := max(_reached(run), key=lambda each: each[0], default=None)):
        return None
    (planned, source, cited), (last, where, rollout) = plan, reached
    if any(hole.steps(curve)[1] >= planned for hole in holes(run) for curve in _training_curves(run)):
        return None  # the last steps were taken, and the lack of their metrics is a gap of its own
    if last >= planned:
        return []
    gap = inputs.metrics_gap([run], any(curve.steps[-1] >= planned for curve in run.curves.set_aside))
    message = f"The run ends at step {last}, but {source} plans for it to reach step {planned}."
    return [Breach(message, [where, *cited], step=last, rollout=rollout, count=planned - last, explained_by=gap)]


@inputs.LIMIT_UNUSED
def limit_unused(facts: Health) -> list[Breach] | None:
    run, policy, breaches = facts.run, facts.policy, []
    gap = inputs.metrics_gap([run])
    if policy.health.planned_steps is not None and not any(_reached(run)):
        breaches.append(inputs.unused("planned_steps", "the trial has no metrics", gap=gap))
    if policy.recovery.min_healings and not run.logs:
        breaches.append(inputs.unused("min_healings", "the trial has no event log", gap=gap))
    return breaches


@Rule(
    "health.too-few-healings",
    "error",
    detects="The log shows fewer healings of a cell than `[recovery] min_healings` demands.",
    matters="A test of fault tolerance in which no fault fired passes without having tested anything.",
    causes="The fault injector did not run, the run was too short for it, or the crashed cell never came back.",
    action="Read the injector's log, and the crashes on the timeline.",
    tuning="`[recovery] min_healings`; at 0 the rule is off.",
)
def too_few_healings(facts: Health) -> list[Breach] | None:
    run, wanted = facts.run, facts.policy.recovery.min_healings
    if not wanted or not run.logs:
        return None
    healings = [event for log in run.logs for event in log.of(Reconfigure) if event.healed]
    if len(healings) >= wanted:
        return []
    gap = inputs.UNREADABLE if run.unreadable("events") else None
    message = f"The policy demands {counted(wanted, 'healing')}, but the log shows {len(healings) or 'none'}."
    evidence = list(map(run.cite, healings or run.logs[0].events[-1:]))
    return [Breach(message, evidence, count=wanted - len(healings), explained_by=gap)]
