from __future__ import annotations

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.symptoms.findings import found
from rlverdict.model.policy import Role
from rlverdict.rules.rule import Findings, Rule

_SIGNALS: tuple[Role, ...] = ("reward", "grad_norm")


@Rule(
    "health.no-signal",
    "error",
    detects=(
        "For the last `no_signal_after` steps the mean reward is one constant, the gradient norm is 0, or no group has"
        " any variance; or the gradient norm is 0 throughout. A solved task is none of these, and a reward that never"
        " changed only warns while gradients flow."
    ),
    matters="From there on the run spends compute and learns nothing.",
    causes="A broken reward function or answer parser, responses cut off at the length cap, or a collapsed policy.",
    action="Read a few completions from the first such step, with their rewards.",
    tuning="`[health] no_signal_after`.",
    shows="collapse",
    live="once it lasts",
)
def no_signal(facts: Health) -> Findings:
    findings = []
    unknown = facts.run.ambiguous(lambda curve: curve.role == "grad_norm")
    for sign, finding in found(facts, "no-signal"):
        may_have_gradients = sign.series.curve.role == "reward" and not sign.start
        findings.append(finding.but(excused_by=unknown) if may_have_gradients else finding)
    # A reward that is always 0 beside flowing gradients can only warn, so it earns no pass.
    lively = [series for training in facts.trainings for role in _SIGNALS for series in training.all(role)]
    could_fail = sum(len(series) > 1 and bool(series.values.any()) for series in lively)
    yield from findings
    return could_fail + sum(not finding.only_warns for finding in findings)
