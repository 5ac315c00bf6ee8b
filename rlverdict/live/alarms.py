"""The events of a running trial: one for each new error, and one when its job stops writing."""

from __future__ import annotations

from rlverdict.checks.registry import RULES
from rlverdict.client.notification import Event
from rlverdict.run.announcing import payload
from rlverdict.verdict import Finding, Verdict

FAILED, STALLED = "rlverdict.live.fail", "rlverdict.live.stalled"


def of_errors(verdict: Verdict, out: str, root: str | None) -> list[Event]:
    job = sum(incident.kind == "restart" for incident in verdict.incidents)
    found = {
        _identity(finding, job): payload(verdict.trial.url, "fail", finding.message, finding.rule, out, root)
        for finding in reversed(verdict.findings)
        if finding.severity == "error"
    }
    return [Event.about(verdict.trial.url, FAILED, identity, content) for identity, content in reversed(found.items())]


def of_silence(trial: str, modified: float, seconds: float, out: str, root: str | None) -> Event:
    headline = f"The job has written nothing for {seconds / 60:,.0f} minutes, and has not said that it finished."
    return Event.about(trial, STALLED, f"since {modified}", payload(trial, "running", headline, None, out, root))


def _identity(finding: Finding, job: int) -> str:
    """Where a collapse began, and which of its signs leads, can change as the run goes on."""
    rule = RULES[finding.rule]
    if rule.live == "once it lasts":
        return f"{rule.shows or rule.name} of {finding.model} in job {job}"
    return f"{rule.name} of {finding.model} at {finding.step}"
