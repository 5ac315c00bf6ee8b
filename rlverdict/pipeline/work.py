"""The units of work between a plan and a verdict: scan some files, run a check, conclude."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from operator import add

import msgspec

from rlverdict import __version__
from rlverdict.formats import candidates
from rlverdict.formats import registry as formats
from rlverdict.model.history.changes import changes
from rlverdict.model.phrases import listed
from rlverdict.model.text import natural
from rlverdict.model.verdict import Change, Identity, Input, Progress, Verdict, status_of
from rlverdict.pipeline import progress
from rlverdict.pipeline.combine import combine
from rlverdict.pipeline.plan.inputs import Unit
from rlverdict.pipeline.plan.plan import Plan
from rlverdict.pipeline.plan.version import code_digest
from rlverdict.rules import registry, shown_policy
from rlverdict.rules.outcome import Figures, Outcome
from rlverdict.rules.rule import Subject
from rlverdict.store import Blob, Entry, store_for
from rlverdict.store.digest import digest
from rlverdict.trainers.roles import Naming
from rlverdict.trial.identity import identity_of, started
from rlverdict.trial.run import Run, SharedLogs
from rlverdict.trial.scan import Problem, Scan

_PATHS = 20


class Assignment(msgspec.Struct, frozen=True):
    """One check, with exactly what it depends on."""

    check: str
    policy: str  # JSON of the parts that the check uses
    runs: tuple[tuple[str | None, tuple[str, ...]], ...]  # baseline's URL or None, and the keys of its units

    @property
    def key(self) -> str:
        return digest("check", code_digest(), self.check, self.policy, self.runs)

    def inputs(self, scans: Mapping[str, Scan]) -> list[Scan]:
        return [scans[key] for _, keys in self.runs for key in keys]


class Read(msgspec.Struct, frozen=True):
    inputs: list[Input]
    passed_over: frozenset[tuple[str, str]]  # the folder and path of each candidate that was no evidence
    started: float | None
    identity: Identity
    changes: list[Change]


class Conclusion(msgspec.Struct, frozen=True):
    verdict: Verdict
    figures: Figures
    passed_over: frozenset[tuple[str, str]]


def scan(unit: Unit, opener: candidates.Open | None = None) -> Scan:
    def open_each(entries: Iterable[Entry]) -> Iterator[Blob]:
        for blob in opener(entries) if opener else store_for(unit.folder).open_each(unit.folder, entries):
            yield replace(blob, chunks=progress.counting(blob.chunks))

    wanted = [(unit.entries[0].path, row) for row in unit.wanted]
    if unit.kind == "other":
        return candidates.scan(unit.entries, open_each, wanted)
    return formats.scan(unit.kind, open_each(unit.entries), unit.is_named, wanted)


def assignments(plan: Plan) -> list[Assignment]:
    found = []
    for check in registry.CHECKS.values():
        theirs = check.reads_of_baselines(plan.policy)
        runs = [
            (None, plan.trial.of(*check.reads, "other")),
            *((run.url, run.of(*theirs, "other")) for run in plan.baselines if theirs),
        ]
        keyed = tuple((url, tuple(unit.key for unit in units)) for url, units in runs)
        found.append(Assignment(check.name, shown_policy.as_json(plan.policy, check.uses), keyed))
    return found


class UnfinishedError(Exception):
    """A rule crashed. The outcome of the others is raised and not returned, so that no cache keeps it."""


def run_check(assignment: Assignment, scans: Sequence[Scan], shared: SharedLogs | None = None) -> Outcome:
    check, each = registry.CHECKS[assignment.check], iter(scans)
    policy = shown_policy.from_json(assignment.policy, check.uses)
    naming = Naming(policy.metrics.rename, policy.metrics.roles)
    logs = {} if shared is None else shared
    trial, *baselines = (Run(list(islice(each, len(keys))), url, naming, shared=logs) for url, keys in assignment.runs)
    outcome = registry.apply(check, Subject(trial, baselines, policy))
    if outcome.crashed or any(problem.crashed for scan in scans for problem in scan.problems):
        raise UnfinishedError(outcome.model_dump_json())
    return outcome


def failed_scan(unit: Unit, error: BaseException) -> Scan:
    """The files that shared a task with the one whose reader crashed are read again without it."""
    cause, kind = registry.crash_of(error), "metrics" if unit.kind == "other" else unit.kind
    if not unit.entries[1:]:
        return Scan(unit.kind, problems=[Problem(unit.entries[0].path, None, cause, crashed=True, kind=kind)])
    halves = []
    for entries in (unit.entries[: len(unit.entries) // 2], unit.entries[len(unit.entries) // 2 :]):
        half = msgspec.structs.replace(unit, entries=entries)
        try:
            halves.append(scan(half))
        except Exception as again:
            halves.append(failed_scan(half, again))
    first, second = (msgspec.structs.astuple(half)[1:] for half in halves)
    return Scan(unit.kind, *map(add, first, second))


def failed_check(assignment: Assignment, error: BaseException) -> Outcome:
    if isinstance(error, UnfinishedError):
        return Outcome.model_validate_json(error.args[0])
    return registry.crashed(assignment.check, error)


def what_was_read(plan: Plan, scans: Mapping[str, Scan]) -> Read:
    passed_over = []
    for unit in (unit for unit in plan.units if unit.kind == "other"):
        used = {file.path for file in scans[unit.key].files} | {problem.path for problem in scans[unit.key].problems}
        passed_over += [(unit.folder, entry.path) for entry in unit.entries if entry.path not in used]
    return described(plan, [scans[unit.key] for unit in plan.trial.units], scans, frozenset(passed_over))


def described(plan: Plan, own: list[Scan], others: Mapping[str, Scan], passed_over: frozenset[tuple[str, str]]) -> Read:
    identity = identity_of(own)
    before = [identity_of([others[unit.key] for unit in run.units]) for run in plan.baselines[:1]]
    return Read(_inputs(plan, own), passed_over, started(own), identity, changes(before[0], identity) if before else [])


def _inputs(plan: Plan, scans: Iterable[Scan]) -> list[Input]:
    by_format: dict[str, list[str]] = defaultdict(list)
    for scan in scans:
        for file in scan.files:
            by_format[file.format].append(file.path)
    read = [
        Input(format=name, paths=sorted(paths, key=natural)[:_PATHS], count=len(paths))
        for name, paths in sorted(by_format.items())
    ]
    return read + [Input(format="folder", paths=[path], left_aside=why) for path, why in plan.trial.left_aside[:_PATHS]]


def _with_path_notes(plan: Plan, check: str, outcome: Outcome) -> Outcome:
    named = {kind: getattr(plan.policy.paths, kind, None) for kind in registry.CHECKS[check].reads}
    notes = [
        f"No file matches {listed(globs)}, the policy's paths.{kind}."
        for kind, globs in named.items()
        if globs and not plan.trial.of(kind)
    ]
    return outcome.model_copy(update={"notes": [*notes, *outcome.notes]})


def conclude(plan: Plan, outcomes: Mapping[str, Outcome], read: Read, so_far: Progress | None = None) -> Conclusion:
    """With `so_far`, the verdict is a live one."""
    ordered = {name: _with_path_notes(plan, name, outcomes[name]) for name in registry.CHECKS}
    any_input = next((each.paths[0] for each in read.inputs if not each.left_aside), None)
    checks, findings = combine(ordered, plan.policy, plan.subject, any_input, is_live=so_far is not None)
    verdict = Verdict(
        status=status_of(findings),
        trial=plan.subject.model_copy(update={"started": read.started}),
        checks=checks,
        findings=findings,
        incidents=[incident for outcome in ordered.values() for incident in outcome.incidents],
        differences=[row for outcome in ordered.values() for row in outcome.differences],
        inputs=read.inputs,
        trainer=ordered["health"].trainer,
        roles=ordered["health"].roles,
        baselines=[run.url for run in plan.baselines],
        baselines_from=plan.baselines_from,
        policy=plan.policy.model_dump(mode="json"),
        policy_url=plan.policy_url,
        fingerprint=plan.fingerprint,
        trial_fingerprint=plan.trial.fingerprint,
        tool_version=__version__,
        identity=read.identity,
        changes=read.changes,
        trends=ordered["health"].trends,
        live=so_far is not None,
        progress=so_far,
    )
    figures = [outcome.figures for outcome in ordered.values()]
    merged = {name: [item for each in figures for item in getattr(each, name)] for name in Figures.model_fields}
    return Conclusion(verdict, Figures(**merged), read.passed_over)
