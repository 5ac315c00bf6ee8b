"""A trial's samples, a few steps at a time: each sample once, and without those that a later job superseded."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from posixpath import dirname
from typing import NamedTuple

from rlverdict.model.text import natural
from rlverdict.model.verdict import Citation
from rlverdict.trial import samples
from rlverdict.trial.jobs import Restart, superseded_from
from rlverdict.trial.lazy import pl
from rlverdict.trial.samples import OF_TOKENS, Source

NO_STEP = -1
_ROWS_AT_ONCE = 50_000
# Each of these repeats the samples of another, which is used where it has the step.
_REPEATS: dict[Source, Source] = {"wandb_table": "trl", "all_traces": "traces"}
# miles and slime spread one sample over these files, under its index.
_JOINED: tuple[Source, ...] = ("rollout_data", "conversations", "train_data", "dashboard")
_KEY = ("job", "source", "eval", "step")


class Batch(NamedTuple):
    """The samples that one job dumped in one way at one step."""

    job: str
    source: Source
    eval: bool
    step: int


@dataclass
class SampleStore:
    tables: Sequence[bytes]
    last_step: int | None = None  # beyond it, files are left over from a job that came further than the last
    is_growing: bool = False  # so the newest step may be there only in part

    def __iter__(self) -> Iterator[pl.DataFrame]:
        steps: list[int] = []
        rows = 0
        for step, count in sorted(self._rows_by_step.items()):
            steps.append(step)
            if (rows := rows + count) >= _ROWS_AT_ONCE:
                yield self.at(steps)
                steps, rows = [], 0
        if steps:
            yield self.at(steps)

    def at(self, steps: Collection[int]) -> pl.DataFrame:
        wanted = set(steps)
        return _joined(self.read({batch for batch in self.current if batch.step in wanted}))

    def read(self, batches: Collection[Batch]) -> pl.DataFrame:
        keys = pl.DataFrame(list(batches), {name: samples.schema()[name] for name in _KEY}, orient="row")
        steps = keys["step"].unique().to_list()
        found = [
            _unpacked(table).filter(pl.col("step").is_in(steps))
            for table, content in zip(self.tables, self._contents, strict=True)
            if not content.keys().isdisjoint(batches)
        ]
        table = pl.concat(
            [pl.DataFrame(schema={**keys.schema, "path": pl.String, "row": pl.Int64}), *found], how="diagonal"
        )
        table = samples.completed(table.join(keys, on=_KEY, how="semi").sort("step", "path", "row"))
        return table.with_columns(pl.col("removed").fill_null(False), tokens_path=pl.lit(None, pl.String))

    @cached_property
    def current(self) -> set[Batch]:
        batches = {batch for batch in self._sizes if batch not in self.superseded}
        if self.last_step is not None:
            batches = {batch for batch in batches if batch.step <= self.last_step}
        if self.is_growing:
            newest = max((batch.step for batch in batches), default=NO_STEP)
            batches = {batch for batch in batches if batch.step < newest}
        covered = {(batch.source, batch.eval, batch.step) for batch in batches}
        has_train_data = any(batch.source == "train_data" for batch in batches)
        return {
            batch
            for batch in batches
            if (_REPEATS.get(batch.source), batch.eval, batch.step) not in covered
            and not (batch.source == "loss_calls" and has_train_data)
        }

    @property
    def evaluated(self) -> int:
        return sum(self._sizes[batch] for batch in self.current if batch.eval)

    @cached_property
    def superseded(self) -> set[Batch]:
        ends = {job: superseded_from(self._starts[each] for each in later) for job, later in self._later_jobs.items()}
        return {batch for batch in self._sizes if batch.step >= ends.get(batch.job, float("inf"))}

    @cached_property
    def restarts(self) -> list[Restart]:
        found = []
        for job in sorted({job for later in self._later_jobs.values() for job in later}, key=natural):
            start = self._starts[job]
            undone = [
                batch.step for batch in self.superseded if job in self._later_jobs[batch.job] and batch.step >= start
            ]
            first = self.read({batch for batch in self._sizes if (batch.job, batch.step) == (job, start)})
            found.append(Restart(Citation(path=first["path"][0]), step=start, undone_to=max(undone, default=None)))
        return found

    @cached_property
    def _contents(self) -> list[dict[Batch, int]]:
        counted = (_unpacked(table, _KEY).group_by(_KEY).len().iter_rows() for table in self.tables)
        return [{Batch(*row[:-1]): row[-1] for row in rows} for rows in counted]

    @cached_property
    def _sizes(self) -> Counter[Batch]:
        sizes: Counter[Batch] = Counter()
        for content in self._contents:
            sizes.update(content)
        return sizes

    @cached_property
    def _rows_by_step(self) -> dict[int, int]:
        rows: dict[int, int] = defaultdict(int)
        for batch in self.current:
            rows[batch.step] += self._sizes[batch]
        return rows

    @cached_property
    def _starts(self) -> dict[str, int]:
        """The first training step of each job that has a folder of its own."""
        starts: dict[str, int] = {}
        for batch in self._sizes:
            if batch.job and not batch.eval and batch.step != NO_STEP:
                starts[batch.job] = min(batch.step, starts.get(batch.job, batch.step))
        return starts

    @cached_property
    def _later_jobs(self) -> dict[str, list[str]]:
        """Launchers number or date these folders, so their names give their order."""
        jobs = sorted(self._starts, key=natural)
        return {
            job: [each for each in jobs[place + 1 :] if dirname(each) == dirname(job)] for place, job in enumerate(jobs)
        }


def _unpacked(table: bytes, columns: Sequence[str] | None = None) -> pl.DataFrame:
    frame = pl.read_parquet(table, columns=list(columns) if columns else None)
    return frame.with_columns(pl.col("step").fill_null(NO_STEP))


def _joined(table: pl.DataFrame) -> pl.DataFrame:
    """One row for each sample. `tokens_path` is the file of its per-token columns, where that is another."""
    is_joined = pl.col("source").is_in(_JOINED) & pl.col("number").is_not_null()
    spread = table.filter(is_joined)
    if spread["path"].n_unique() <= spread.select("eval", "step").n_unique():
        return table
    key = ("eval", "step", "number", "sibling")  # one episode can give several samples of one index
    spread = spread.with_columns(sibling=pl.int_range(pl.len()).over("path", "number"))
    spread = spread.sort(pl.col("source").replace_strict(_JOINED, range(len(_JOINED))), maintain_order=True)
    is_trainers = pl.col("source") == "train_data"
    merged = spread.group_by(key, maintain_order=True).agg(
        pl.col("path", "line", "row").first(),
        pl.col("removed").any(),
        pl.exclude(*key, *OF_TOKENS, "path", "line", "row", "removed", "tokens_path").first(ignore_nulls=True),
        *(
            pl.coalesce(pl.col(name).filter(is_trainers).first(), pl.col(name).first(ignore_nulls=True))
            for name in OF_TOKENS
        ),
        tokens_path=pl.col("path").filter(is_trainers).first(),
    )
    return pl.concat([table.filter(~is_joined), merged.select(table.columns)]).sort("step", "path", "row")
