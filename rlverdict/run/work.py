"""The units of work between a plan and a verdict: scan some files, run a check, conclude."""

from __future__ import annotations

import os
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import msgspec

from rlverdict import __version__
from rlverdict.checks import registry
from rlverdict.checks.combine import combine
from rlverdict.checks.outcome import Figures, Outcome
from rlverdict.checks.rule import Subject
from rlverdict.errors import RlverdictError
from rlverdict.evidence.run import Run
from rlverdict.evidence.scan import Scan
from rlverdict.formats import registry as formats
from rlverdict.plan.inputs import Unit
from rlverdict.plan.plan import Plan
from rlverdict.plan.version import code_digest
from rlverdict.policy import Policy
from rlverdict.run import progress
from rlverdict.store import store_for
from rlverdict.store.digest import digest
from rlverdict.verdict import Verdict, status_of
from rlverdict.words import listed


class Job(msgspec.Struct, frozen=True):
    """One check, with exactly what it depends on."""

    check: str
    policy: str  # JSON of the parts that the check uses
    runs: tuple[tuple[str | None, tuple[str, ...]], ...]  # baseline's URL or None, and the keys of its units

    @property
    def key(self) -> str:
        return digest("check", code_digest(), self.check, self.policy, self.runs)

    def inputs(self, scans: Mapping[str, Scan]) -> list[Scan]:
        return [scans[key] for _, keys in self.runs for key in keys]


class Conclusion(msgspec.Struct, frozen=True):
    verdict: Verdict
    figures: Figures


def scan(unit: Unit) -> Scan:
    blobs = store_for(unit.folder).open_each(unit.folder, unit.entries)
    return formats.scan(unit.kind, (replace(blob, chunks=progress.counting(blob.chunks)) for blob in blobs))


def jobs(plan: Plan) -> list[Job]:
    found = []
    for check in registry.CHECKS.values():
        theirs = check.reads_of_baselines(plan.policy)
        runs = [(None, plan.trial.of(*check.reads)), *((run.url, run.of(*theirs)) for run in plan.baselines if theirs)]
        keyed = tuple((url, tuple(unit.key for unit in units)) for url, units in runs)
        found.append(Job(check.name, plan.policy.model_dump_json(include=check.uses), keyed))
    return found


def run_check(job: Job, scans: Sequence[Scan]) -> Outcome:
    policy, each = Policy.model_validate_json(job.policy), iter(scans)
    trial, *baselines = (Run(list(islice(each, len(keys))), url, policy.metrics.rename) for url, keys in job.runs)
    return registry.apply(registry.CHECKS[job.check], Subject(trial, baselines, policy))


def crash_of(error: BaseException) -> str:
    """A crash in a reader or a check is a gap in the verdict. A failing store is no verdict at all."""
    if isinstance(error, RlverdictError) or not isinstance(error, Exception):
        raise error
    if os.environ.get("RLVERDICT_DEBUG"):
        traceback.print_exception(error)
    return f"{type(error).__name__}: {error}"


def failed_scan(unit: Unit, error: BaseException) -> Scan:
    return Scan(unit.kind, crash=f"reading {unit.label}, {crash_of(error)}")


def failed_check(job: Job, error: BaseException) -> Outcome:
    return registry.crashed(job.check, crash_of(error))


def blocked(job: Job, scans: Sequence[Scan]) -> Outcome | None:
    """The outcome of a check whose reader crashed."""
    return next((registry.crashed(job.check, each.crash) for each in scans if each.crash), None)


def _with_path_notes(plan: Plan, check: str, outcome: Outcome) -> Outcome:
    named = {kind: getattr(plan.policy.paths, kind, None) for kind in registry.CHECKS[check].reads}
    notes = [
        f"No file matches {listed(globs)}, the policy's paths.{kind}."
        for kind, globs in named.items()
        if globs and not plan.trial.of(kind)
    ]
    return outcome.model_copy(update={"notes": [*notes, *outcome.notes]})


def conclude(plan: Plan, outcomes: Mapping[str, Outcome]) -> Conclusion:
    ordered = {name: _with_path_notes(plan, name, outcomes[name]) for name in registry.CHECKS}
    any_input = next((unit.entries[0].path for unit in plan.trial.units), None)
    checks, findings = combine(ordered, plan.policy, plan.subject, any_input)
    verdict = Verdict(
        status=status_of(findings),
        trial=plan.subject,
        checks=checks,
        findings=findings,
        incidents=[incident for outcome in ordered.values() for incident in outcome.incidents],
        differences=[row for outcome in ordered.values() for row in outcome.differences],
        baselines=[run.url for run in plan.baselines],
        baselines_from=plan.baselines_from,
        policy=plan.policy.model_dump(mode="json"),
        policy_url=plan.policy_url,
        fingerprint=plan.fingerprint,
        trial_fingerprint=plan.trial.fingerprint,
        tool_version=__version__,
    )
    figures = [outcome.figures for outcome in ordered.values()]
    merged = {name: [item for own in figures for item in getattr(own, name)] for name in Figures.model_fields}
    return Conclusion(verdict, Figures(**merged))
