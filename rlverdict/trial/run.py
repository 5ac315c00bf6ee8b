"""Everything that was read from one trial or baseline."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rlverdict.model.verdict import Citation
from rlverdict.trainers.roles import Naming
from rlverdict.trial import file_jobs, jobs, version_records
from rlverdict.trial.alignment import aligned
from rlverdict.trial.curves import Curve, Curves
from rlverdict.trial.event_log import History, Tables, histories
from rlverdict.trial.events import Event
from rlverdict.trial.holes import Hole, file_hole
from rlverdict.trial.lazy import pl
from rlverdict.trial.logged_metrics import logged_segments
from rlverdict.trial.merging import merge
from rlverdict.trial.metric_holes import metric_holes
from rlverdict.trial.sample_store import SampleStore
from rlverdict.trial.scan import Kind, MetricFile, Problem, Scan, TrainerConfig
from rlverdict.trial.segments import segments
from rlverdict.trial.settling import settled

SAMPLE_KINDS: tuple[Kind, ...] = ("trajectories", "rollout", "rollout_data", "samples")
METRIC_KINDS: tuple[Kind, ...] = ("events", "metrics")
SharedLogs = dict[tuple[int, ...], list[History]]


@dataclass
class Run:
    scans: Sequence[Scan]
    baseline: str | None = None  # the URL, if this run is a baseline
    naming: Naming = field(default_factory=Naming)
    is_live: bool = False  # its job is still writing, so only what has settled counts
    shared: SharedLogs = field(default_factory=dict)  # between the checks of one process, while the scans live

    def paths(self, kind: Kind) -> list[str]:
        return sorted(file.path for scan in self.scans for file in scan.files if file.kind == kind)

    def problems(self, *kinds: Kind) -> list[Problem]:
        found = [problem for scan in self.scans for problem in scan.problems if problem.kind in kinds]
        return sorted(found, key=lambda problem: (problem.path, problem.line or 0))

    def file_holes(self, *kinds: Kind) -> list[Hole]:
        """What could not be read of these kinds of file, torn events included."""
        return [file_hole(problem, self.baseline) for problem in self.problems(*kinds)]

    def unreadable(self, *kinds: Kind) -> list[Hole]:
        return [hole for hole in self.file_holes(*kinds) if hole.what != "torn"]

    def ambiguous(self, wanted: Callable[[Curve], bool] = lambda curve: True) -> list[Hole]:
        return [hole for curve, hole in self.curves.ambiguous.values() if wanted(curve)]

    def cite(self, record: Event) -> Citation:
        return Citation(path=record.path, line=record.line, baseline=self.baseline)

    @cached_property
    def logs(self) -> list[History]:
        if (key := tuple(id(scan) for scan in self.scans if scan.events)) not in self.shared:
            logs = histories(event for scan in self.scans for event in scan.events)
            self.shared[key] = list(map(settled, logs)) if self.is_live else logs
        return self.shared[key]

    def tables(self) -> Tables:
        return Tables(event for scan in self.scans for event in scan.events)

    @cached_property
    def metric_holes(self) -> list[Hole]:
        """The rollouts of the event log that were trained, but have no metrics."""
        return [hole for log in self.logs for hole in metric_holes(log, self.problems("events"), self.baseline)]

    @cached_property
    def metric_files(self) -> list[MetricFile]:
        return file_jobs.latest_checkpoints(file for scan in self.scans for file in scan.metric_files)

    @cached_property
    def metric_jobs(self) -> file_jobs.FileJobs:
        of_files = [segment for file in self.metric_files for segment in segments(file, self.naming)]
        return file_jobs.resolve([*aligned(of_files), *logged_segments(self.logs, self.naming)])

    @cached_property
    def curves(self) -> Curves:
        return merge(self.metric_jobs.segments, self.naming, self.baseline)

    @cached_property
    def restarts(self) -> list[jobs.Restart]:
        """The start of each later job, whichever format shows it."""
        of_dumps = version_records.version_restarts(self.rollout_records) if self.paths("rollout_data") else []
        return jobs.merged(
            [*(each for log in self.logs for each in log.restarts), *of_dumps, *self.metric_jobs.restarts]
        )

    def version_tables(self) -> Iterator[pl.DataFrame]:
        """Without the files that an earlier job left beyond the point that the last one reached."""
        reached = self._last_rollout_of_a_rerun() if self.paths("rollout_data") else None
        for table in version_records.unpack(self.scans):
            # A job may have generated one rollout more than it trained.
            yield table if reached is None else table.filter((pl.col("rollout") <= reached + 1).fill_null(True))

    def version_records(self, *conditions: pl.Expr) -> pl.DataFrame:
        found = (table.filter(True, *conditions) for table in self.version_tables())
        return version_records.in_file_order(pl.concat(found))

    @cached_property
    def rollout_records(self) -> pl.DataFrame:
        """The rows of rollout_data, without evaluation."""
        return self.version_records(pl.col("kind") == "rollout_data", ~pl.col("eval"))

    @cached_property
    def samples(self) -> SampleStore:
        tables = [table for scan in self.scans for table in scan.samples]
        reached = self._last_rollout_of_a_rerun() if tables else None
        return SampleStore(tables, None if reached is None else reached + 1, self.is_live)

    @property
    def config(self) -> TrainerConfig | None:
        return next((config for scan in self.scans for config in scan.configs), None)

    def _last_rollout_of_a_rerun(self) -> int | None:
        """How far the last job came, if an earlier one came further."""
        if self.logs:
            restarts = [restart for log in self.logs for restart in log.restarts]
            reached = max(max(log.rollouts, default=0) for log in self.logs)
        else:
            restarts = self.metric_jobs.restarts
            reached = max((segment.last for segment in self.metric_jobs.segments), default=0)
        return reached if any((restart.undone_to or 0) > reached for restart in restarts) else None
