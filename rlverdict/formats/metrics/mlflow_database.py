"""MLflow's SQLite database. It is opened as a copy in memory, so nothing is written beside the user's file."""

from __future__ import annotations

import math
import sqlite3
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager

from rlverdict.formats import text
from rlverdict.formats.config import mlflow_run
from rlverdict.formats.metrics.rows import Rows, step_number
from rlverdict.formats.reading import Reading
from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError
from rlverdict.model.secrets import echoed
from rlverdict.store import Blob

_MAGIC = b"SQLite format 3\0"
# A view of one of these names could be any query at all.
_TABLES = "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name IN ('metrics', 'runs')"
_HAS_PARAMS = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = 'params'"
_RUNS = """
SELECT experiment_id, run_uuid, status, start_time FROM runs
WHERE lifecycle_stage IS NOT 'deleted' AND run_uuid = coalesce(?, run_uuid) ORDER BY start_time
"""
_NAMES = """
SELECT run_uuid, name FROM runs WHERE lifecycle_stage IS NOT 'deleted' AND run_uuid IN (SELECT run_uuid FROM metrics)
"""
_POINTS = """
SELECT runs.experiment_id, runs.run_uuid, key, value, step, timestamp, is_nan
FROM metrics JOIN runs ON metrics.run_uuid = runs.run_uuid
WHERE runs.lifecycle_stage IS NOT 'deleted' AND runs.run_uuid = coalesce(?, runs.run_uuid) ORDER BY timestamp, step
"""


def recognises(path: str, head: bytes) -> bool:
    return head.startswith(_MAGIC) and b"lifecycle_stage" in head


@contextmanager
def _opened(blob: Blob) -> Iterator[sqlite3.Connection]:
    data = bytearray(text.whole(blob, limits.DOCUMENT_BYTES, text=False))
    if not data.startswith(_MAGIC):
        raise UnreadableError("it is not an SQLite database")
    data[18:20] = b"\x01\x01"  # a copy in memory can have no write-ahead log
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(data)
            database.execute("PRAGMA trusted_schema = OFF")
            if database.execute(_TABLES).fetchone() != (2,):
                raise UnreadableError("it lacks MLflow's tables of runs and metrics")
            yield database
    except (sqlite3.Error, TypeError, ValueError, MemoryError) as error:
        raise UnreadableError(f"the database is damaged ({echoed(str(error), 80)})") from None


def runs_of(blob: Blob) -> dict[str, str]:
    """The name of each run that has metrics, by its id."""
    with _opened(blob) as database:
        return {str(run): str(name or run) for run, name in database.execute(_NAMES)}


def read(blob: Blob, reading: Reading) -> None:
    runs: dict[str, Rows] = defaultdict(Rows)
    chosen = reading.wanted.run
    try:
        with _opened(blob) as database:
            for place, (experiment, run, name, value, step, time, is_nan) in enumerate(
                database.execute(_POINTS, [chosen])
            ):
                add_point(runs[f"{experiment}/{run}"], place, str(name), math.nan if is_nan else value, step, time)
            columns = {row[1] for row in database.execute("PRAGMA table_info(runs)")}
            for experiment, run, status, began in (
                list(database.execute(_RUNS, [chosen])) if {"status", "start_time"} <= columns else ()
            ):
                reading.scan.endings.append(mlflow_run.ending(blob.path, f"{experiment}/{run}", status, began))
                has_params = database.execute(_HAS_PARAMS).fetchone()
                params = (
                    database.execute("SELECT key, value FROM params WHERE run_uuid = ?", [run]) if has_params else ()
                )
                reading.add_settings(blob.path, "MLflow", mlflow_run.settings(params))
    finally:
        for run, rows in runs.items():
            file = rows.file(blob.path, has_lines=False)
            file.run = run
            reading.scan.metric_files.append(file)


def add_point(rows: Rows, place: int, name: str, stored: float, step: object, milliseconds: float) -> None:
    """Infinity is stored as the largest number."""
    value = math.copysign(math.inf, stored) if abs(stored) >= sys.float_info.max else stored
    rows.add(step_number(step), place, (name,), array("d", [value]))
    rows.clock.saw(milliseconds / 1000)
