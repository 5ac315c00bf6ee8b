"""What `[rules]` and the waivers make of a finding."""

from __future__ import annotations

from fnmatch import fnmatchcase

from rlverdict.model.finding import Finding, Severity, Waived
from rlverdict.model.policy import Policy, Waiver
from rlverdict.model.verdict import Trial
from rlverdict.rules.catalogue import catalogue
from rlverdict.trainers import names


class Severities:
    """It remembers which waivers were needed."""

    def __init__(self, policy: Policy, trial: Trial) -> None:
        self._levels = policy.rules
        trial_names = (trial.name, f"{trial.experiment}/{trial.name}")
        self._waivers = [w for w in policy.waivers if any(fnmatchcase(n, w.trial or "*") for n in trial_names)]
        self._used: set[int] = set()

    def is_off(self, rule: str) -> bool:
        return self._levels.get(rule) == "off"

    def of_rule(self, rule: str) -> Severity:
        level = self._levels.get(rule, catalogue().rules[rule].severity)
        return "error" if level == "strict" else "warning" if level == "off" else level

    def applied(self, finding: Finding) -> Finding:
        """To set a rule's severity to its default changes nothing."""
        is_mild = finding.only_warns and self._levels.get(finding.rule) != "strict"
        severity = "warning" if is_mild else self.of_rule(finding.rule)
        if waivers := [waiver for waiver in self._waivers if _covers(waiver, finding)]:
            self._used.update(map(id, waivers))
            return finding.but(severity="warning", waived=Waived(reason=waivers[0].reason, severity=severity))
        return finding.but(severity=severity)

    def unused_waivers(self) -> list[Waiver]:
        return [waiver for waiver in self._waivers if id(waiver) not in self._used]


def _covers(waiver: Waiver, finding: Finding) -> bool:
    if waiver.rule != finding.rule:
        return False
    if waiver.metric and not (finding.metric and names.matches(finding.metric, [waiver.metric])):
        return False
    if not waiver.steps:
        return True
    first, last = waiver.steps
    return all(step is not None and first <= step <= last for step in (finding.step, finding.last_step))
