"""The events of a running trial: one for each new error, and one when its job stops writing."""

from __future__ import annotations

from rlverdict.checks.registry import RULES
from rlverdict.client.notification import Event
from rlverdict.verdict import Finding, Verdict
from rlverdict.words import printable

FAILED, STALLED = "rlverdict.live.fail", "rlverdict.live.stalled"


def of_errors(verdict: Verdict, report: str) -> list[Event]:
    job = sum(incident.kind == "restart" for incident in verdict.incidents)
    found = {
        _identity(finding, job): _payload(verdict.trial.url, "fail", finding.message, finding.rule, report)
        for finding in reversed(verdict.findings)
        if finding.severity == "error"
    }
    return [Event.about(verdict.trial.url, FAILED, identity, payload) for identity, payload in reversed(found.items())]


def of_silence(trial: str, modified: float, seconds: float, report: str) -> Event:
    headline = f"The job has written nothing for {seconds / 60:,.0f} minutes, and has not said that it finished."
    return Event.about(trial, STALLED, f"since {modified}", _payload(trial, "running", headline, None, report))


def _identity(finding: Finding, job: int) -> str:
    """Where a collapse began, and which of its signs leads, can change as the run goes on."""
    rule = RULES[finding.rule]
    if rule.live == "once it lasts":
        return f"{rule.shows or rule.name} of {finding.model} in job {job}"
    return f"{rule.name} of {finding.model} at {finding.step}"


def _payload(trial: str, status: str, headline: str, rule: str | None, report: str) -> dict[str, object]:
    return {"trial": trial, "status": status, "headline": printable(headline), "rule": rule, "report": report}
