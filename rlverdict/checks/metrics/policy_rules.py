"""Settings for metrics that no run has."""

from __future__ import annotations

from rlverdict.checks import inputs
from rlverdict.checks.metrics.facts import Compared
from rlverdict.checks.rule import Breach, Rule, Unchecked
from rlverdict.evidence import names
from rlverdict.words import listed


@Rule(
    "metrics.setting-unused",
    "warning",
    detects="A name or glob in `include`, `tolerance`, `rename` or `gap_limits` matches no metric of any run.",
    matters="If it is misspelled, the metric that you meant is not checked as you think.",
    causes="A typing error, or one policy that serves several trainers.",
    action="Correct the name. `rlverdict init TRIAL --out -` shows what the trial holds.",
    tuning="Turn it off under `[rules]` for a shared policy.",
)
def setting_unused(facts: Compared) -> list[Breach] | None:
    runs, policy = (facts.trial, *facts.subject.baselines), facts.policy
    curves = [curve for run in runs for curve in (*run.curves, *run.curves.set_aside)]
    if not curves or inputs.metrics_gap(runs):
        return None
    known = {curve.name for curve in curves} | {curve.original_name for curve in curves}
    settings = {
        "include": policy.include if facts.points and policy.include else (),  # else nothing was compared at all
        "tolerance": policy.tolerance if facts.points else (),
        "rename": policy.rename,
        "gap_limits": facts.subject.policy.health.gap_limits,
    }
    unused = [
        f"{glob} (in {key})"
        for key, globs in settings.items()
        for glob in globs
        if not any(names.matches(name, [glob]) for name in known)
    ]
    return Unchecked([Breach(f"The policy names {listed(unused)}, but no run has such a metric.")] if unused else [])
