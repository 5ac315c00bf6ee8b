"""Everything that was read from one trial or baseline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rlverdict.evidence import samples
from rlverdict.evidence.curves import Curves, assemble, current_files, file_series
from rlverdict.evidence.events import Event, MetricEvent
from rlverdict.evidence.history import History, Tables, histories
from rlverdict.evidence.lazy import pl
from rlverdict.evidence.logged_metrics import logged_series
from rlverdict.evidence.scan import Kind, MetricFile, Problem, Scan, TrainerConfig
from rlverdict.verdict import Citation


@dataclass
class Run:
    scans: Sequence[Scan]
    baseline: str | None = None  # the URL, if this run is a baseline
    rename: Mapping[str, str] = field(default_factory=dict)

    def paths(self, kind: Kind) -> list[str]:
        return sorted(path for scan in self.scans if scan.kind == kind for path in scan.paths)

    def problems(self, *kinds: Kind) -> list[Problem]:
        found = [problem for scan in self.scans if scan.kind in kinds for problem in scan.problems]
        return sorted(found, key=lambda problem: (problem.path, problem.line or 0))

    def unreadable(self, *kinds: Kind) -> list[Problem]:
        return [problem for problem in self.problems(*kinds) if not problem.torn]

    def cite(self, record: Event | Problem) -> Citation:
        return Citation(path=record.path, line=record.line, baseline=self.baseline)

    @cached_property
    def logs(self) -> list[History]:
        return histories(event for scan in self.scans for event in scan.events)

    def tables(self) -> Tables:
        return Tables(event for scan in self.scans for event in scan.events)

    @cached_property
    def log_has_metrics(self) -> bool:
        return any(isinstance(event, MetricEvent) for scan in self.scans for event in scan.events)

    @property
    def metric_kinds(self) -> tuple[Kind, ...]:
        """The kinds of file that this run's metrics depend on."""
        return ("events",) if self.log_has_metrics else ("events", "metrics")

    @cached_property
    def metric_files(self) -> list[MetricFile]:
        files = [file for scan in self.scans for file in scan.metric_files]
        return [] if self.log_has_metrics else current_files(files)

    @cached_property
    def curves(self) -> Curves:
        series = logged_series(self.logs) if self.log_has_metrics else file_series(self.metric_files)
        return assemble(series, self.rename, Curves(self.baseline, self.log_has_metrics))

    @cached_property
    def samples(self) -> pl.DataFrame:
        return samples.unpack(self.scans)

    @cached_property
    def trained_samples(self) -> pl.DataFrame:
        """The rows of rollout_data, without evaluation."""
        return samples.in_file_order(self.samples.filter(pl.col("kind") == "rollout_data", ~pl.col("eval")))

    @property
    def config(self) -> TrainerConfig | None:
        return next((config for scan in self.scans for config in scan.configs), None)
