"""Rules about how versions move over the whole run."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise
from posixpath import dirname

from rlverdict.checks.versions.facts import Versioned, count, of_samples
from rlverdict.checks.versions.record_rules import spanned
from rlverdict.model.phrases import counted, named, number, span
from rlverdict.model.verdict import Citation
from rlverdict.rules import inputs
from rlverdict.rules.at_steps import at_steps
from rlverdict.rules.rule import NOTHING_TO_JUDGE, Breach, Result, Rule
from rlverdict.trainers import names
from rlverdict.trial.event_log import is_training
from rlverdict.trial.lazy import pl
from rlverdict.trial.scan import Kind
from rlverdict.trial.version_records import rollout_file


def _can_show_staleness(facts: Versioned) -> bool:
    return (facts.has_files and len(facts.rollouts) > 0) or bool(facts.staleness)


@Rule(
    "versions.too-stale",
    "error",
    detects=(
        "A sample is more than `max_staleness` versions behind the newest of its rollout, or the trainer's own"
        " staleness metric is over it."
    ),
    matters="The run is further off-policy than its algorithm was tuned for.",
    causes="A slow episode, a buffer that was not drained after a recovery, or a limit applied only on admission.",
    action="See whether it follows a restart, and whether old samples are dropped before training.",
    tuning="`[versions] max_staleness`. Unset, AReaL's `max_head_offpolicyness` is used, and only warns.",
)
def too_stale(facts: Versioned) -> Result:
    limit, config = facts.policy.max_staleness, facts.run.config
    only_warns = limit is None
    limit = config.max_staleness if limit is None and config else limit
    if limit is None or not _can_show_staleness(facts):
        return NOTHING_TO_JUDGE
    over = f"over the {'configured max_head_offpolicyness' if only_warns else 'max_staleness'} of {limit}"
    breaches = []
    if facts.has_files:
        rows = facts.measured.join(
            facts.rollouts.lazy().select("rollout", latest="newest"), on="rollout", maintain_order="left"
        )
        what = f"of rollout {{rollout}} has version {{oldest}} beside others of version {{latest}}, {over}"
        breaches += of_samples(rows.filter(pl.col("latest") - pl.col("oldest") > limit), what, only_warns)
    for curve in facts.staleness:
        steps, values = curve.steps, curve.values
        if (high := values > limit).any():
            message = f"The staleness in {curve.name} is {number(values[high][0])} at step {steps[high][0]}, {over}."
            breaches.append(at_steps(curve, steps[high], message, only_warns=only_warns))
    if len(breaches) > 1:  # one finding a rule, which a waiver must cover whole
        first = min(breaches, key=lambda breach: breach.step or 0)
        evidence = [*first.evidence, *(breach.evidence[0] for breach in breaches)]
        breaches = [replace(first, evidence=evidence, last_step=max(b.last_step or 0 for b in breaches))]
    examined = len(facts.staleness) + (len(facts.rollouts) if facts.has_files else 0)
    return Result(0 if only_warns else examined, breaches)


@Rule(
    "versions.frozen",
    "error",
    detects=(
        "The newest version is the same in the last `frozen_after` rollouts, or a whole training dump has one"
        " version though the trial ran that long."
    ),
    matters="The engines stopped taking new weights, or never did, so the model learns from its own past.",
    causes="Weight updates fail silently, or the version is not passed with them.",
    action="Read the engines' logs at the first rollout that repeats the version.",
    tuning="`[versions] frozen_after`; set it above the number of rollouts between syncs.",
    live="once it lasts",
)
def frozen(facts: Versioned) -> Result:
    if not facts.has_files:
        return NOTHING_TO_JUDGE
    breaches = _frozen_rollouts(facts) or _frozen_dump(facts, "rollout") or _frozen_dump(facts, "trajectories")
    return Result(count(facts.measured), breaches)


def _frozen_rollouts(facts: Versioned) -> list[Breach]:
    rollouts = facts.rollouts
    same = rollouts.filter(pl.col("newest").rle_id() == pl.col("newest").rle_id().max())
    if len(same) < facts.policy.frozen_after:
        return []
    numbers = same["rollout"]
    message = (
        f"The newest version stays at {same['newest'][0]} in"
        f" {span('rollout', numbers[0], numbers[-1])}, the last {len(same)}."
    )
    evidence = [Citation(path=path) for path in (same["path"][1], same["path"][0], same["path"][-1])]
    breach = Breach(message, evidence, step=numbers[1], last_step=numbers[-1], rollout=numbers[1], count=len(same) - 1)
    unread = [(hole, *rollout_file(hole.where[0].path)) for hole in facts.run.unreadable("rollout_data")]
    later = [hole for hole, number, is_eval in unread if number is not None and number > numbers[-1] and not is_eval]
    return [replace(breach, excused_by=later)]


def _frozen_dump(facts: Versioned, kind: Kind) -> list[Breach]:
    rows, enough = facts.measured.filter(pl.col("kind") == kind), facts.policy.frozen_after
    distinct = rows.select(pl.col("path", "newest").n_unique(), spans=(pl.col("oldest") != pl.col("newest")).any())
    files, versions, any_spans = distinct.collect().row(0)
    # Tensors are often saved for a few tasks only, and a few tasks may well share a version.
    if files < (enough if kind == "trajectories" else 1) or versions > 1 or any_spans:
        return []
    run = facts.run
    length, unit = (max((sum(map(is_training, log.rollouts.values())) for log in run.logs), default=0), "rollout")
    if not length:
        length, unit = (max((len(c.steps) for c in run.curves if not names.is_system(c.name)), default=0), "step")
    if length < enough:
        return []
    first = rows.with_row_index("place").bottom_k(1, by=("path", "place")).collect().row(0, named=True)
    message = (
        f"Every sample of the dump has version {first['newest']}, though the trial ran for {counted(length, unit)}."
    )
    # A dump's folder is named for its newest version, so only a file in another could hold a later one.
    folder = dirname(first["path"])
    elsewhere = [hole for hole in run.unreadable(kind) if kind != "rollout" or dirname(hole.where[0].path) != folder]
    cited = [Citation(path=first["path"], line=first["line"])]
    return [Breach(message, cited, step=first["step"], count=count(rows), excused_by=elsewhere)]


@Rule(
    "versions.reset",
    "warning",
    detects="The newest version drops from one rollout to the next.",
    matters="The job was resumed there. Versions before and after it cannot be compared.",
    causes="miles and slime count versions from the start of each job.",
    action="Nothing, if you know of the resume. Otherwise an engine was restarted.",
)
def reset(facts: Versioned) -> Result:
    rows = facts.rollouts.rows(named=True) if facts.has_files else []
    drops = [(before, after) for before, after in pairwise(rows) if after["newest"] < before["newest"]]
    if not drops:
        return Result(len(rows[1:]))
    (before, after), numbers = drops[0], [after["rollout"] for _, after in drops]
    message = (
        f"The newest version drops, as after a resume, at {named('rollout', numbers)}:"
        f" from {before['newest']} to {after['newest']}."
    )
    evidence = [Citation(path=after["path"]), Citation(path=before["path"])]
    breach = Breach(message, evidence, step=numbers[0], last_step=numbers[-1], rollout=numbers[0], count=len(drops))
    return Result(len(rows[1:]), [breach])


@inputs.LIMIT_UNUSED
def limit_unused(facts: Versioned) -> Result:
    breaches = []
    if facts.policy.max_span is not None and spanned(facts) is None:
        breaches.append(inputs.unused("max_span", "no sample has logged versions"))
    if facts.policy.max_staleness is not None and not _can_show_staleness(facts):
        breaches.append(
            inputs.unused("max_staleness", "the trial has neither rollout_data with versions nor a staleness metric")
        )
    return Result(0, breaches)
