"""Rules about the input itself, which any check can report."""

from __future__ import annotations

from collections.abc import Iterable

from rlverdict.checks.rule import Breach, Rule
from rlverdict.evidence import limits
from rlverdict.evidence.run import Run
from rlverdict.evidence.scan import Problem
from rlverdict.verdict import Finding
from rlverdict.words import counted, listed

NO_EVIDENCE = Rule(
    "input.no-evidence",
    "gap",
    detects="Every check was skipped, or one that the policy requires was.",
    matters="A trial that nothing was checked in cannot be said to have passed.",
    causes="The trainer's logging flags are off, the upload is incomplete, or the files are in unusual places.",
    action="Read each skipped check's note, which names what turns it on. `rlverdict init` lists what was found.",
    tuning="`[paths]` names other locations; `require` lists the checks that may not be skipped.",
    fixed=True,
)
LIMIT_UNUSED = Rule(
    "input.limit-unused",
    "gap",
    detects=(
        "A bound, `max_span`, `max_staleness`, `planned_steps` or `min_healings` of the policy was applied to no value."
    ),
    matters="You asked for a guarantee that the evidence cannot give.",
    causes="A misspelled metric name, or a trainer that does not log what the limit is about.",
    action="Correct the name, turn the logging on, or remove the limit.",
)
AMBIGUOUS = Rule(
    "input.ambiguous",
    "gap",
    detects="Metric files in different folders give one metric different values at one step.",
    matters="They are not one run, so that metric is not checked.",
    causes="Two runs share a trial's folder, or each rank logs its own values, or two metrics are renamed to one.",
    action="Check each run as its own trial, or name the right files.",
    tuning="`[paths] metrics`.",
)
CHECK_CRASHED = Rule(
    "input.check-crashed",
    "gap",
    detects="A check, or the reader of its files, raised an exception. The other checks still finish.",
    matters="What that check would have found is unknown.",
    causes="A bug in rlverdict, or too little memory.",
    action="Run again with `--direct` and `RLVERDICT_DEBUG=1` for the traceback, and report it.",
    fixed=True,
)
UNREADABLE = Rule(
    "input.unreadable",
    "gap",
    detects="A record or file cannot be read, or is past a size limit. The rest is still checked.",
    matters="The fault may be in the part that could not be read.",
    causes="An interrupted upload, a full disk, two writers on one file, or a file of another kind under a known name.",
    action="Open the cited line. Upload the file again, or leave it out.",
    tuning="`[paths]` chooses the files that are read.",
)
TORN_RECORD = Rule(
    "input.torn-record",
    "warning",
    detects="An event was cut off: at the end of its file, or with the next event on the same line.",
    matters="It marks a crash. If the event was needed, the check that misses it reports a gap.",
    causes="The process was killed while it was writing.",
    action="Nothing, if you know of the crash. The event after it has been recovered.",
)
WAIVER_UNUSED = Rule(
    "input.waiver-unused",
    "warning",
    detects="A waiver that applies to this trial matched no finding.",
    matters="A waiver that has outlived its fault will hide the next one.",
    causes="The fault was mended, or the finding lies partly outside the waiver's steps.",
    action="Remove the waiver, or narrow it with `trial`.",
)
RULES = (NO_EVIDENCE, LIMIT_UNUSED, AMBIGUOUS, CHECK_CRASHED, UNREADABLE, TORN_RECORD, WAIVER_UNUSED)


def unused(limit: str, why: str, metric: str | None = None, gap: Rule | None = None) -> Breach:
    return Breach(f"The policy sets {limit}, but {why}, so it was applied to nothing.", metric=metric, explained_by=gap)


def metrics_gap(runs: Iterable[Run], ambiguous: bool = False) -> Rule | None:
    """The gap, if any, that can explain why these runs lack a metric or some steps."""
    if any(run.unreadable(*run.metric_kinds) for run in runs):
        return UNREADABLE
    return AMBIGUOUS if ambiguous else None


def file_findings(run: Run, problems: Iterable[Problem]) -> list[Finding]:
    return [(TORN_RECORD if p.torn else UNREADABLE).finding(_breach(run, p)) for p in problems]


def metric_file_findings(run: Run) -> list[Finding]:
    """What is wrong with the files that a run's metrics come from."""
    findings = file_findings(run, run.problems(*run.metric_kinds))
    if clashes := run.curves.ambiguous:
        citations = [citation for pair in clashes.values() for citation in pair]
        names = sorted({name for _, name in clashes})
        message = (
            f"The files {listed(dict.fromkeys(c.path for c in citations))}{_of(run)} give {listed(names)} different"
            " values at one step, so they are not one run and that is not checked. Name the run's own files"
            " under [paths] in the policy."
        )
        metric = names[0] if len(names) == 1 else None
        findings.append(AMBIGUOUS.finding(Breach(message, citations, count=len(names), metric=metric)))
    return findings


def _of(run: Run) -> str:
    return " of the baseline" if run.baseline else ""


def _breach(run: Run, problem: Problem) -> Breach:
    place = f"line {problem.line} of {problem.path}" if problem.line else f"the file {problem.path}"
    if problem.torn:
        rest = "the file ends there" if problem.at_end else "the next event on that line was recovered"
        message = f"An event on {place}{_of(run)} was cut off, as by a crash; {rest}."
        return Breach(message, [run.cite(problem)], rollout=None if run.baseline else problem.rollout)
    message = f"{place}{_of(run)} cannot be read: {problem.cause}."
    if problem.count >= limits.BAD_RECORDS:
        message += f" The file was given up after {counted(limits.BAD_RECORDS, 'unreadable record')}."
    elif problem.count > 1:
        message += f" The file has {counted(problem.count - 1, 'more problem')}."
    return Breach(message, [run.cite(problem)], count=problem.count)
