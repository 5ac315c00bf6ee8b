"""A finding about a stretch of steps whose completions are no answers."""

from __future__ import annotations

from rlverdict.checks.samples import quoting
from rlverdict.checks.samples.facts import Audit
from rlverdict.checks.samples.stretch import UnusualSteps, stretch
from rlverdict.model.finding import Finding

HOW = " It is an error if that holds for most of the last samples, and else a warning."


def over_stretch(facts: Audit, mark: str, among: str, what: str, may_be_wanted: bool = True) -> list[Finding]:
    """Text that looks odd and is paid well may be what the task asks for: a grid, a cipher, a translation."""
    if not facts.has_samples or not (found := stretch(facts.steps, mark, among)):
        return []
    paid = int(found.steps[f"{mark}_paid"].sum()) / found.count
    if found.before is None and paid > 0.1:
        return []
    is_in_doubt = (may_be_wanted and paid > 0.5) or (found.before is None and not facts.total("scored"))
    message = described(found, what) + (" They are rewarded well." if paid > 0.5 else "")
    rows = quoting.showing(facts, found.steps, mark)
    return [quoting.finding(facts, message, found.steps, rows, found.count, is_in_doubt or not found.prevails)]


def described(found: UnusualSteps, what: str) -> str:
    before = "" if found.before is None else f", against {found.before:.0%} before"
    return f"{quoting.when(found.steps)}, {found.share:.0%} {what}{before}."
