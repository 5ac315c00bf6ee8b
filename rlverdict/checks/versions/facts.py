"""The samples' versions, and what the rules over the whole run need."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlverdict.checks.outcome import Figures, Outcome, Spans
from rlverdict.checks.rule import Breach, Subject
from rlverdict.evidence import limits
from rlverdict.evidence.curves import Curve
from rlverdict.evidence.holes import Hole
from rlverdict.evidence.lazy import pl
from rlverdict.evidence.run import METRIC_KINDS, Run
from rlverdict.evidence.scan import Kind
from rlverdict.evidence.version_records import with_default_version
from rlverdict.policy import Versions
from rlverdict.verdict import Citation
from rlverdict.words import counted

_KINDS: tuple[Kind, ...] = ("trajectories", "rollout", "rollout_data")
_SPANS = 400


@dataclass
class Versioned:
    run: Run
    policy: Versions

    @property
    def has_files(self) -> bool:
        return any(scan.version_records for scan in self.run.scans)

    @cached_property
    def samples(self) -> pl.DataFrame:
        """Those with a generated token, each with its `oldest` and `newest` version where they are known."""
        rows = self.run.version_records.filter(pl.col("tokens").is_null() | (pl.col("tokens") != 0) | _has_runs())
        copy = pl.struct("eval", "folder_version", "task", "number", "digest").is_first_distinct()
        rows = with_default_version(rows.filter((pl.col("kind") != "rollout") | copy), self.policy.default_version)
        legacy = pl.col("versions").is_null() & (pl.col("head") == -1).fill_null(False)
        return rows.with_columns(
            legacy=legacy,
            oldest=pl.when(~legacy).then(pl.coalesce(pl.col("versions").list.min(), "head")),
            newest=pl.coalesce(pl.col("versions").list.max(), "tail"),
        ).with_columns(
            placeholder=(pl.col("oldest") < 0).fill_null(False),
            # A dump names no rollout, but the weights that its batch ended with count the steps before it.
            step=pl.coalesce("rollout", "folder_version", pl.col("newest").max().over("path").clip(lower_bound=0)),
        )

    @cached_property
    def known(self) -> pl.DataFrame:
        """The samples that the rules other than `placeholder` apply to."""
        return self.samples.filter(pl.col("newest").is_not_null(), ~pl.col("placeholder"))

    @cached_property
    def measured(self) -> pl.DataFrame:
        """Training samples whose versions were logged, not defaulted."""
        return self.known.filter(~pl.col("defaulted"), ~pl.col("eval"))

    @cached_property
    def rollouts(self) -> pl.DataFrame:
        """rollout, path and newest, for each rollout_data file with versions."""
        dumped = self.measured.filter(pl.col("kind") == "rollout_data")
        return dumped.group_by("rollout").agg(pl.col("path").min(), pl.col("newest").max()).sort("rollout")

    @cached_property
    def staleness(self) -> list[Curve]:
        return [curve for curve in self.run.curves.in_role("staleness") if not np.isnan(curve.values).all()]


def _has_runs() -> pl.Expr:
    return (pl.col("kind") == "rollout") & (pl.col("versions").list.len() > 0)


def prepare(subject: Subject) -> Versioned:
    return Versioned(subject.trial, subject.policy.versions)


def of_samples(rows: pl.DataFrame, what: str, only_warns: bool = False) -> list[Breach]:
    """One breach for all these samples. `what` is formatted with the first one's row."""
    if rows.is_empty():
        return []
    rows = rows.sort("step", "path", nulls_last=True, maintain_order=True)
    first = rows.row(0, named=True)
    labels = rows.select(pl.format("{}/{}", "task", "number").alias("name")).to_series().drop_nulls()
    indices = rows.filter(pl.col("task").is_null())["number"].drop_nulls()
    most = limits.SAMPLES_IN_FINDING
    name = first["number"] if first["task"] is None else f"{first['task']}/{first['number']}"
    who = f"Sample {name}" if name is not None else "A sample"
    message = f"{who}{' of the evaluation' if first['eval'] else ''} {what.format(**first)}."
    if len(rows) > 1:
        message += f" The same goes for {counted(len(rows) - 1, 'other sample')}."
    cited = rows.select("path", "line").unique(maintain_order=True).head(limits.CITATIONS)
    last = rows["step"].drop_nulls()
    breach = Breach(
        message,
        [Citation(path=path, line=line) for path, line in cited.iter_rows()],
        step=first["step"],
        last_step=last[-1] if len(last) else None,
        rollout=first["rollout"],
        count=len(rows),
        samples=[*indices.unique().sort().head(most), *labels.unique().sort().head(most)],
        only_warns=only_warns,
    )
    return [breach]


def depends_on(facts: Versioned) -> list[Hole]:
    run, holes = facts.run, facts.run.file_holes(*_KINDS)
    if facts.policy.max_staleness is not None and (facts.staleness or not facts.has_files):
        holes += run.file_holes(*METRIC_KINDS) + run.ambiguous()
    return holes


def describe(facts: Versioned) -> Outcome:
    outcome = Outcome(coverage={"samples": 0, "cross_version_samples": 0, "tokens": 0})
    if not facts.has_files:
        return outcome
    samples = facts.samples.filter(pl.col("newest").is_not_null())
    outcome.coverage = {
        "samples": len(samples),
        "cross_version_samples": len(facts.known.filter(pl.col("oldest") < pl.col("newest"))),
        "tokens": int(samples["tokens"].sum()),
    }
    if defaulted := samples["defaulted"].sum():
        outcome.notes.append(f"Given the default version, which proves nothing: {counted(int(defaulted), 'sample')}.")
    if evaluated := samples["eval"].sum():
        outcome.notes.append(
            f"Checked one by one, but kept apart from training: {counted(int(evaluated), 'evaluation sample')}."
        )
    outcome.figures = Figures(spans=_spans(facts.measured))
    return outcome


def _spans(samples: pl.DataFrame) -> list[Spans]:
    axes = {
        "rollout": pl.col("rollout"),
        "version of the dump's folder": pl.col("folder_version"),
        "task": pl.when(pl.col("kind") == "trajectories").then(pl.col("task").cast(pl.Int64, strict=False)),
    }
    found = []
    for axis, place in axes.items():
        rows = samples.select(place.alias("place"), pl.coalesce("oldest", "newest"), "newest").drop_nulls()
        if len(rows):
            bucket = (pl.col("place").rank("dense") - 1).cast(pl.Int64) * _SPANS // pl.col("place").n_unique()
            spans = rows.with_columns(bucket=bucket).group_by("bucket")
            table = spans.agg(pl.col("place").min(), pl.col("oldest").min(), pl.col("newest").max())
            found.append(Spans(axis=axis, rows=table.sort("place").drop("bucket").rows()))
    return found
