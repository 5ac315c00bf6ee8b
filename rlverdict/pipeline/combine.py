"""From the checks' outcomes to one list of findings and a status for each check, under the policy."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from rlverdict.model import limits
from rlverdict.model.phrases import counted, listed
from rlverdict.model.policy import Policy, Waiver
from rlverdict.model.timeline import when
from rlverdict.model.verdict import CheckStatus, CheckSummary, Citation, Finding, Trial, Waived, status_of
from rlverdict.pipeline.faults import told, with_causes
from rlverdict.rules import inputs
from rlverdict.rules.outcome import Claim, HoleId, Outcome
from rlverdict.rules.registry import CHECKS, RULES
from rlverdict.rules.rule import Breach
from rlverdict.trainers import names

_HINDERED = "It saw a breach that a gap in another check's evidence could explain."
_UNPROVEN = "The records that could excuse this are missing, and the policy lets that gap pass."


def combine(
    outcomes: Mapping[str, Outcome], policy: Policy, trial: Trial, any_input: str | None, is_live: bool = False
) -> tuple[dict[str, CheckSummary], list[Finding]]:
    """The only place where a breach is left out, and only behind a gap that keeps the verdict from being a pass."""
    ruling = _Ruling(policy, trial, any_input)
    holes = _Holes([claim for outcome in outcomes.values() for claim in outcome.claims], ruling)
    checks, findings = {}, []
    for name, outcome in outcomes.items():
        shown = told((finding, claim.chapter) for claim in outcome.claims for finding in holes.settle(claim))
        is_hindered = any(map(holes.excuse, outcome.claims))
        checks[name] = _summary(name, outcome, _status(outcome, shown, is_hindered, policy), shown)
        findings += shown
    # Each check that a file feeds reports its problems.
    findings = list({finding.model_dump_json(): finding for finding in findings}.values())
    findings = with_causes(sorted(findings, key=when), RULES)
    findings += ruling.apply(_no_evidence(checks, policy, is_live))
    findings += [] if is_live else ruling.apply(ruling.unused_waivers())
    return checks, sorted(_folded(sorted(findings, key=when)), key=when)


class _Holes:
    """Which holes are reported as gaps or errors once the policy has had its say, and which it lets pass."""

    def __init__(self, claims: list[Claim], ruling: _Ruling) -> None:
        self._ruling = ruling
        self._standing: set[HoleId] = set()
        self._accepted: set[HoleId] = set()
        # A claim that has an excuse of its own vouches for no hole, so two cannot excuse each other.
        for claim in claims:
            if claim.reports and not claim.excused_by:
                stands = any(finding.severity != "warning" for finding in ruling.apply([claim.finding]))
                (self._standing if stands else self._accepted).update(claim.reports)

    def excuse(self, claim: Claim) -> bool:
        return not self._standing.isdisjoint(claim.excused_by)

    def settle(self, claim: Claim) -> list[Finding]:
        if self.excuse(claim):
            return []
        kinds = {hole.what for hole in claim.excused_by}
        # Steps that lack their metrics are the hole itself, and the policy has accepted that.
        if any(hole.what == "metrics" and hole in self._accepted for hole in claim.excused_by):
            return []
        # To let a bad file pass is to judge without it. A hole in the log leaves the breach unproven.
        is_unproven = bool(kinds - {"unreadable", "ambiguous", "seed"})
        return self._ruling.apply([claim.finding], is_unproven)


class _Ruling:
    """Applies `[rules]` and the waivers, and remembers which waivers were needed."""

    def __init__(self, policy: Policy, trial: Trial, any_input: str | None) -> None:
        self._rules, self._any_input = policy.rules, any_input
        trial_names = (trial.name, f"{trial.experiment}/{trial.name}")
        self._waivers = [w for w in policy.waivers if any(fnmatchcase(n, w.trial or "*") for n in trial_names)]
        self._used: set[int] = set()

    def apply(self, findings: Iterable[Finding], unproven: bool = False) -> list[Finding]:
        kept = []
        for finding in findings:
            severity = self._rules.get(finding.rule, finding.severity)
            if severity == "off":
                continue
            if unproven and severity == "error":
                severity, finding = "gap", finding.model_copy(update={"message": f"{finding.message} {_UNPROVEN}"})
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


def _status(outcome: Outcome, findings: list[Finding], is_hindered: bool, policy: Policy) -> CheckStatus:
    # Finding no hole in the evidence is no reason to pass, nor is a rule that could only have warned.
    ran = any(
        count
        and not rule.startswith("input.")
        and RULES[rule].severity != "gap"
        and policy.rules.get(rule, RULES[rule].severity) in ("error", "gap")
        for rule, count in outcome.examined.items()
    )
    status = status_of(f for f in findings if ran or f.rule != inputs.LIMIT_UNUSED.name)
    if status != "pass":
        return status
    return "inconclusive" if is_hindered else "pass" if ran else "skipped"


def _summary(name: str, outcome: Outcome, status: CheckStatus, findings: list[Finding]) -> CheckSummary:
    gaps = [finding.message for finding in findings if finding.severity == "gap"][:3] or [_HINDERED]
    spoke = {claim.finding.rule for claim in outcome.claims}
    idle = [rule for rule, count in outcome.examined.items() if not count and rule not in spoke]
    return CheckSummary(
        status=status,
        coverage=outcome.coverage,
        method=outcome.method,
        reasons=gaps if status == "inconclusive" else [],
        notes=[*outcome.notes, *([CHECKS[name].needs] if status == "skipped" else [])],
        nothing_to_judge=[rule for rule in idle if RULES[rule].severity != "gap"],
    )


def _no_evidence(checks: Mapping[str, CheckSummary], policy: Policy, is_live: bool) -> list[Finding]:
    skipped = [name for name, check in checks.items() if check.status == "skipped"]
    if required := [name for name in skipped if name in policy.require and not is_live]:
        message = f"The policy requires {listed(required)}, but the trial has no evidence for that."
    elif len(skipped) == len(checks):
        message = f"Nothing was checked: the trial has no evidence that any rule applies to{' yet' * is_live}."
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
