"""What a reader is given besides the bytes: a place for its evidence, and for what it cannot read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec

from rlverdict.errors import UnreadableError
from rlverdict.evidence import limits
from rlverdict.evidence.samples import Sample, pack
from rlverdict.evidence.scan import Kind, Problem, Scan

_SAMPLES_IN_A_TABLE = 50_000


@dataclass
class Reading:
    scan: Scan
    is_named: bool = False  # the user says that these files are evidence, so one that is not is an error
    kind: Kind = "metrics"  # of the file that is being read
    _samples: list[Sample] = field(default_factory=list)
    _first_problem: dict[str, int] = field(default_factory=dict)

    def unreadable(self, path: str, line: int | None, cause: str) -> int:
        """Note a problem, and return how many the file has had."""
        problems = self.scan.problems
        place = self._first_problem.setdefault(path, len(problems))
        if place == len(problems):
            problems.append(Problem(path, line, cause, kind=self.kind))
        else:
            problems[place] = msgspec.structs.replace(problems[place], count=problems[place].count + 1)
        return problems[place].count

    def forget(self, path: str) -> None:
        """The file that was read last turned out to be something else."""
        scan = self.scan
        for found in (scan.files, scan.metric_files, scan.problems):
            while found and found[-1].path == path:
                found.pop()
        self._first_problem.pop(path, None)

    def skip(self, path: str, line: int | None, error: UnreadableError) -> None:
        """Pass over one bad record. A file that has little else is given up."""
        if self.unreadable(path, line, str(error)) >= limits.BAD_RECORDS:
            raise UnreadableError("too many records are unreadable")

    @contextmanager
    def record(self, path: str, line: int | None) -> Iterator[None]:
        try:
            yield
        except UnreadableError as error:
            self.skip(path, line, error)

    def add_samples(self, samples: list[Sample]) -> None:
        self._samples += samples
        if len(self._samples) >= _SAMPLES_IN_A_TABLE:
            self.flush()

    def flush(self) -> None:
        if self._samples:
            self.scan.samples.append(pack(self._samples))
            self._samples = []
