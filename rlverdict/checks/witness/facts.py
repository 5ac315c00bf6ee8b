"""The replay of every model's log, and what it covered."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from rlverdict.checks import inputs
from rlverdict.checks.outcome import ABSENT, FAULTY, PASSED, UNJUDGED, Figures, Grid, Outcome
from rlverdict.checks.rule import Subject
from rlverdict.checks.witness.completeness import reviews
from rlverdict.checks.witness.replay import Anomaly, Replay, Replayer
from rlverdict.evidence import names
from rlverdict.evidence.lazy import pl
from rlverdict.evidence.run import Run
from rlverdict.evidence.scan import Problem
from rlverdict.words import counted


@dataclass
class Traces:
    run: Run
    replays: list[Replay]
    needed_but_unreadable: list[Problem]
    in_doubt: list[Replay]  # with only the losses that those files might have excused


def prepare(subject: Subject) -> Traces:
    run = subject.trial
    traces, tables = Traces(run, [], [], []), run.tables()
    untrained = _untrained(run)
    for log in run.logs:
        if found := reviews(log, run.problems("events")):
            replay = Replay(log, found)
            Replayer(replay, tables, subject.policy.witness, untrained).run()
            certain: list[Anomaly] = []
            doubtful: list[Anomaly] = []
            for anomaly in replay.anomalies:
                (doubtful if _may_be_removed(anomaly, replay, traces) else certain).append(anomaly)
            traces.replays.append(replace(replay, anomalies=certain))
            traces.in_doubt.append(replace(replay, anomalies=doubtful))
    return traces


def _untrained(run: Run) -> dict[int, set[int]]:
    found: dict[int, set[int]] = defaultdict(set)
    if run.paths("rollout_data"):
        rows = run.trained_samples.filter(pl.col("removed") | (pl.col("tokens") == 0))
        for rollout, index in rows.select("rollout", "number").iter_rows():
            found[rollout].add(index)
    return found


def _may_be_removed(anomaly: Anomaly, replay: Replay, traces: Traces) -> bool:
    """A loss on every cell is no fault if the unreadable rollout_data file would have excused it."""
    if anomaly.kind != "lost" or anomaly.given_to != {anomaly.rollout}:
        return False
    problems = [
        p for p in traces.run.unreadable("rollout_data") if names.rollout_file(p.path) == (anomaly.rollout, False)
    ]
    if not problems or len(anomaly.cells) < len(replay.log.rollouts[anomaly.rollout].normal_cells):
        return False
    traces.needed_but_unreadable += problems
    return True


def describe(traces: Traces) -> Outcome:
    run, replays = traces.run, traces.replays
    excused = sum((replay.excused for replay in replays), Counter[str]())
    return Outcome(
        findings=inputs.file_findings(run, run.problems("events") + traces.needed_but_unreadable),
        coverage={"rollouts": sum(r.rollouts for r in replays), "samples": sum(r.samples for r in replays)},
        notes=[f"Excused: {counted(count, 'sample')} {why}." for why, count in excused.items()],
        figures=Figures(grids=list(map(_grid, replays))),
    )


def _grid(replay: Replay) -> Grid:
    faulty = {(anomaly.rollout, cell) for anomaly in replay.anomalies for cell in anomaly.cells}
    cells = {event.source.cell for event in replay.log.events if event.source.cell is not None}
    cells.update(cell for review in replay.reviews for cell in review.rollout.normal_cells)
    rows = dict.fromkeys(sorted(cells), "")
    for review in replay.reviews:
        normal = review.rollout.normal_cells
        for cell in rows:
            if (review.rollout.number, cell) in faulty or cell in review.silent_cells:
                rows[cell] += FAULTY
            elif cell not in normal and review.rollout.step_end:
                rows[cell] += ABSENT
            elif cell in review.lacking_cells or (review.lacks and not review.lacking_cells):
                rows[cell] += UNJUDGED
            else:
                rows[cell] += PASSED
    return Grid(model=replay.log.model, rollouts=[r.rollout.number for r in replay.reviews], cells=rows)
