"""Every check and, through them, every rule. `explain`, the report, the docs and the policy all read this."""

from __future__ import annotations

import difflib
import os
import traceback
from typing import Any

from rlverdict.checks import health, metrics, samples, versions, weights, witness
from rlverdict.model.errors import RlverdictError, UsageError
from rlverdict.model.text import shorten
from rlverdict.rules import inputs
from rlverdict.rules.lasting import until_it_lasts
from rlverdict.rules.outcome import Contrast, Outcome
from rlverdict.rules.rule import Check, Rule, Subject

CHECKS: dict[str, Check[Any]] = {
    check.name: check
    for check in (versions.CHECK, witness.CHECK, weights.CHECK, metrics.CHECK, health.CHECK, samples.CHECK)
}
RULES: dict[str, Rule] = {
    rule.name: rule for rule in (*inputs.RULES, *(j.rule for check in CHECKS.values() for j in check.judges))
}


def rule_named(name: str) -> Rule:
    if name not in RULES:
        close = difflib.get_close_matches(name, RULES, 1)
        advice = f"Did you mean {close[0]}?" if close else "`rlverdict explain` lists them."
        raise UsageError(f"There is no rule {shorten(name, 80)!r}. {advice}")
    return RULES[name]


def apply(check: Check[Any], subject: Subject) -> Outcome:
    """A rule that raises costs only itself."""
    facts = check.prepare(subject)
    outcome, holes = check.describe(facts), check.depends_on(facts)
    is_live = subject.trial.is_live
    for judge in (judge for judge in check.judges if not (is_live and judge.rule.live == "at the end")):
        try:
            result = judge.apply(facts)
            must_last = is_live and judge.rule.live == "once it lasts"
            breaches = (until_it_lasts(each, subject.trial) if must_last else each for each in result.breaches)
            outcome.claims += map(judge.rule.claim, breaches)
        except Exception as error:
            outcome.claims.append(inputs.crash(f"the rule {judge.rule.name}", crash_of(error)))
            outcome.crashed = True
            continue
        outcome.examined[judge.rule.name] = result.examined
        holes += [hole for breach in result.breaches for hole in breach.excused_by]
        outcome.figures.contrasts += [
            Contrast(rule=judge.rule.name, before=list(breach.earlier_quotes), after=list(breach.quotes))
            for breach in result.breaches[:1]
            if breach.quotes
        ]
    outcome.claims[:0] = inputs.claims(holes)
    return outcome


def crashed(name: str, error: BaseException) -> Outcome:
    return Outcome(claims=[inputs.crash(f"the {name} check", crash_of(error))], crashed=True)


def crash_of(error: BaseException) -> str:
    """A crash in a reader or a check is a gap in the verdict. A failing store is no verdict at all."""
    if isinstance(error, RlverdictError) or not isinstance(error, Exception):
        raise error
    if os.environ.get("RLVERDICT_DEBUG"):
        traceback.print_exception(error)
    return shorten(f"{type(error).__name__}: {error}")
