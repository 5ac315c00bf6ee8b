"""Where the run was restarted, and what else it went through."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from rlverdict.checks import inputs
from rlverdict.checks.outcome import Outcome
from rlverdict.checks.rule import Subject
from rlverdict.evidence import names
from rlverdict.evidence.events import Allocation, Event, Reconfigure, StepEnd
from rlverdict.evidence.history import History, attempt_of
from rlverdict.evidence.lazy import pl
from rlverdict.evidence.run import Run
from rlverdict.policy import Policy
from rlverdict.verdict import Citation, Incident
from rlverdict.words import counted, named

_INCIDENTS = 500


@dataclass
class Health:
    run: Run
    policy: Policy

    @cached_property
    def rollouts(self) -> list[pl.DataFrame]:
        """The samples of each rollout_data file, in order."""
        if not self.run.paths("rollout_data"):
            return []
        columns = ("rollout", "path", "number", "digest", pl.col("versions").list.max().alias("newest"))
        return self.run.trained_samples.select(columns).sort("rollout", maintain_order=True).partition_by("rollout")

    @cached_property
    def restarts(self) -> dict[int, Citation]:
        """The first rollout of each later job: where the log says so, or the version counter starts again."""
        found = {number: self.run.cite(event) for log in self.run.logs for number, event in log.restarts.items()}
        versioned = [
            (rows, newest) for rows in self.rollouts if (newest := rows.select(pl.max("newest")).item()) is not None
        ]
        for (_, before), (rows, after) in pairwise(versioned):
            if after < before:
                found.setdefault(rows["rollout"][0], Citation(path=rows["path"][0]))
        return dict(sorted(found.items()))


def prepare(subject: Subject) -> Health:
    return Health(subject.trial, subject.policy)


def describe(facts: Health) -> Outcome:
    run = facts.run
    incidents = [incident for log in run.logs for incident in _incidents(run, log)]
    incidents += [
        Incident(
            kind="restart", rollout=number, message=f"The job started again at rollout {number}.", evidence=[where]
        )
        for number, where in facts.restarts.items()
    ]
    watched = (*names.GRADIENT_NORMS, *names.REWARDS, *names.GAP_LIMITS, *facts.policy.health.gap_limits)
    problems = run.problems("config") if facts.policy.health.planned_steps is None else []
    return Outcome(
        findings=inputs.metric_file_findings(run) + inputs.file_findings(run, problems),
        coverage={"metrics": len(run.curves.named(watched))},
        notes=[f"The timeline has the first {_INCIDENTS} of {counted(len(incidents), 'incident')}."][
            : len(incidents) > _INCIDENTS
        ],
        incidents=sorted(incidents, key=lambda incident: incident.rollout)[:_INCIDENTS],
    )


def _incidents(run: Run, log: History) -> Iterator[Incident]:
    def incident(kind: str, event: Event, text: str) -> Incident:
        suffix = "" if log.model is None else f" (Model {log.model}.)"
        fields = {"kind": kind, "rollout": event.rollout, "message": text + suffix, "evidence": [run.cite(event)]}
        return Incident.model_validate(fields)

    alive: set[int] = set()
    for event in log.events:
        dead: set[int] = set()
        if isinstance(event, Reconfigure):
            dead, alive = alive - set(event.alive) if event.alive else set(), set(event.alive) or alive
            if event.healed:
                source = "" if event.healed_from is None else f" from cell {event.healed_from}"
                verb = "was" if len(event.healed) == 1 else "were"
                yield incident("healing", event, f"{named('Cell', event.healed)} {verb} healed{source}.")
        elif isinstance(event, StepEnd):
            dead = {cell for cell, ranks in event.outcomes if "error" in ranks}
            alive = {cell for cell, _ in event.outcomes} - dead
        elif isinstance(event, Allocation) and attempt_of(event):
            yield incident("retry", event, f"Rollout {event.rollout} was tried again, as attempt {event.attempt}.")
        elif event.source.cell is not None:
            alive.add(event.source.cell)
        if dead:
            yield incident("crash", event, f"{named('Cell', dead)} dropped out.")
