"""The events of a running trial: one for each new error, and one when its job stops writing."""

from __future__ import annotations

from rlverdict.client.notification import Event
from rlverdict.model.finding import Finding
from rlverdict.model.phrases import counted
from rlverdict.model.verdict import Verdict
from rlverdict.pipeline.publish.announcing import payload
from rlverdict.rules.catalogue import catalogue

FAILED, STALLED = "rlverdict.live.fail", "rlverdict.live.stalled"


def of_errors(verdict: Verdict, out: str, root: str | None) -> list[Event]:
    found = {
        identity(finding, verdict): payload(verdict.trial.url, "fail", finding.message, finding.rule, out, root)
        for finding in reversed(verdict.findings)
        if finding.severity == "error"
    }
    return [Event.about(verdict.trial.url, FAILED, name, content) for name, content in reversed(found.items())]


def of_silence(trial: str, modified: float, seconds: float, out: str, root: str | None) -> Event:
    silence = counted(round(seconds / 60), "minute") if seconds >= 60 else counted(round(seconds), "second")
    headline = f"The job has written nothing for {silence}, and has not said that it finished."
    return Event.about(trial, STALLED, f"since {modified}", payload(trial, "running", headline, None, out, root))


def identity(finding: Finding, verdict: Verdict) -> str:
    """What stays the same from poll to poll. Where a collapse began, and which of its signs leads, may not."""
    rule, restarts = catalogue().rules[finding.rule], [each for each in verdict.incidents if each.kind == "restart"]
    job = sum(restart.rollout <= (finding.step or 0) for restart in restarts)
    fault = rule.shows or rule.name if rule.live == "once it lasts" else f"{rule.name} at {finding.step}"
    return f"{fault} of {finding.model} in job {job}"
