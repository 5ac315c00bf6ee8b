"""The result of reading some files. It is what a scan task returns and the cache keeps."""

from __future__ import annotations

from typing import Literal, get_args

import msgspec

from rlverdict.evidence.events import AnyEvent

Kind = Literal["events", "trajectories", "rollout", "rollout_data", "metrics", "config"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Problem(msgspec.Struct, frozen=True, array_like=True):
    """A file's first unreadable record, or one torn event."""

    path: str
    line: int | None
    cause: str
    count: int = 1
    torn: bool = False
    at_end: bool = False
    rollout: int | None = None  # of a torn event, where enough of it is left
    event_type: str | None = None  # likewise


class Block(msgspec.Struct, array_like=True):
    """The rows of a metric file that have the same metrics."""

    names: list[str]
    steps: bytes  # int64
    lines: bytes  # int64; the record's place where the file has no lines
    values: bytes  # float64, row after row


class MetricFile(msgspec.Struct, array_like=True):
    path: str
    blocks: list[Block]
    has_lines: bool = True
    reached_step: int | None = None  # a trainer state's own counter, which can be ahead of its log
    planned_step: int | None = None


class TrainerConfig(msgspec.Struct, array_like=True):
    path: str
    total_steps: int | None
    max_staleness: int | None


class Scan(msgspec.Struct):
    kind: Kind
    paths: list[str] = []
    problems: list[Problem] = []
    events: list[AnyEvent] = []
    metric_files: list[MetricFile] = []
    samples: list[bytes] = []  # tables of evidence/samples.py
    configs: list[TrainerConfig] = []
    crash: str | None = None  # the reader itself raised
