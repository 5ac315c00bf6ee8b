"""From the checks' outcomes to one list of findings and a status for each check, under the policy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from rlverdict.checks import inputs
from rlverdict.checks.outcome import Outcome
from rlverdict.checks.registry import CHECKS, RULES
from rlverdict.checks.rule import Breach
from rlverdict.checks.timeline import when
from rlverdict.evidence import limits, names
from rlverdict.policy import Policy, Waiver
from rlverdict.verdict import CheckStatus, CheckSummary, Citation, Finding, Trial, Waived, status_of
from rlverdict.words import counted, listed


def combine(
    outcomes: Mapping[str, Outcome], policy: Policy, trial: Trial, any_input: str | None
) -> tuple[dict[str, CheckSummary], list[Finding]]:
    ruling = _Ruling(policy, trial, any_input)
    own = {name: ruling.apply(outcome.findings) for name, outcome in outcomes.items()}
    standing = {f.rule for findings in own.values() for f in findings if f.severity != "warning"}
    checks = {}
    for name, outcome in outcomes.items():
        gaps = {finding.rule for finding in own[name] if finding.severity != "warning"}
        own[name] += ruling.apply(finding for gap, finding in outcome.explained if gap not in gaps)
        status = _status(outcome, own[name], standing, policy)
        notes = [*outcome.notes, *([CHECKS[name].needs] if status == "skipped" else [])]
        checks[name] = CheckSummary(status=status, coverage=outcome.coverage, method=outcome.method, notes=notes)
    # Each check that a file feeds reports its problems.
    findings = list({f.model_dump_json(): f for findings in own.values() for f in findings}.values())
    findings += ruling.apply(_no_evidence(checks, policy))
    findings += ruling.apply(ruling.unused_waivers())
    return checks, sorted(_folded(sorted(findings, key=when)), key=when)


class _Ruling:
    """Applies `[rules]` and the waivers, and remembers which waivers were needed."""

    def __init__(self, policy: Policy, trial: Trial, any_input: str | None) -> None:
        self._rules, self._any_input = policy.rules, any_input
        own_names = (trial.name, f"{trial.experiment}/{trial.name}")
        self._waivers = [w for w in policy.waivers if any(fnmatchcase(n, w.trial or "*") for n in own_names)]
        self._used: set[int] = set()

    def apply(self, findings: Iterable[Finding]) -> list[Finding]:
        kept = []
        for finding in findings:
            severity = self._rules.get(finding.rule, finding.severity)
            if severity == "off":
                continue
            change: dict[str, object] = {"severity": severity}
            if waivers := [waiver for waiver in self._waivers if _covers(waiver, finding)]:
                self._used.update(map(id, waivers))
                change = {"severity": "warning", "waived": Waived(reason=waivers[0].reason, severity=severity)}
            elif severity == "error" and not finding.evidence and self._any_input:
                change["evidence"] = [Citation(path=self._any_input)]  # an absence has no record of its own
            kept.append(finding.model_copy(update=change))
        return kept

    def unused_waivers(self) -> list[Finding]:
        unused = [waiver for waiver in self._waivers if id(waiver) not in self._used]
        breaches = (Breach(f"The waiver of {w.rule} ({w.reason}) matched no finding.") for w in unused)
        return list(map(inputs.WAIVER_UNUSED.finding, breaches))


def _covers(waiver: Waiver, finding: Finding) -> bool:
    if waiver.rule != finding.rule:
        return False
    if waiver.metric and not (finding.metric and names.matches(finding.metric, [waiver.metric])):
        return False
    if not waiver.steps:
        return True
    first, last = waiver.steps
    return all(step is not None and first <= step <= last for step in (finding.step, finding.last_step))


def _status(outcome: Outcome, findings: list[Finding], standing: set[str], policy: Policy) -> CheckStatus:
    ran = any(policy.rules.get(rule, RULES[rule].severity) in ("error", "gap") for rule in outcome.applied)
    status = status_of(f for f in findings if ran or f.rule != inputs.LIMIT_UNUSED.name)
    if status == "pass" and standing.intersection(outcome.hindered_by):
        return "inconclusive"
    return status if ran or status != "pass" else "skipped"


def _no_evidence(checks: Mapping[str, CheckSummary], policy: Policy) -> list[Finding]:
    skipped = [name for name, check in checks.items() if check.status == "skipped"]
    if required := [name for name in skipped if name in policy.require]:
        message = f"The policy requires {listed(required)}, but the trial has no evidence for that."
    elif len(skipped) == len(checks):
        message = "Nothing was checked: the trial has no evidence that any rule applies to."
    else:
        return []
    return [inputs.NO_EVIDENCE.finding(Breach(message))]


def _folded(findings: list[Finding]) -> list[Finding]:
    """Keep a verdict small: past a limit, the later findings of a rule become one."""
    groups: dict[object, list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[finding.rule, finding.severity, finding.waived].append(finding)
    kept = []
    for group in groups.values():
        if len(group) <= limits.FINDINGS_OF_A_RULE:
            kept += group
            continue
        kept += group[: limits.FINDINGS_OF_A_RULE - 1]
        first, *rest = group[limits.FINDINGS_OF_A_RULE - 1 :]
        total = {
            "message": f"{first.message} This stands for {counted(len(rest), 'later finding')} of the rule too.",
            "count": first.count + sum(finding.count for finding in rest),
            "last_step": max((f.last_step for f in (first, *rest) if f.last_step is not None), default=None),
        }
        kept.append(first.model_copy(update=total))
    return kept
