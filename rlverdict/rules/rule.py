"""What a rule is."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from rlverdict.model import limits
from rlverdict.model.finding import Finding, Severity
from rlverdict.model.phrases import sentence
from rlverdict.model.text import shorten

Effect = Literal["collapse", "engine gap", "no update"]
# A rule yields its findings, and returns how many things it could have failed. With none, it earns no pass.
Findings = Generator[Finding, None, int]


@dataclass(frozen=True)
class Rule:
    """A rule's entry in the catalogue. As a decorator, it takes the function that applies the rule."""

    name: str
    severity: Severity
    detects: str
    matters: str
    causes: str
    action: str
    tuning: str = ""
    fixed: bool = False  # no policy can lower or waive it
    # In a running trial, "at the end" is not applied yet, and a finding of "once it lasts" settles only then.
    live: Literal["at once", "once it lasts", "at the end"] = "at once"
    shows: Effect | None = None  # in the curves
    explains: tuple[Effect, ...] = ()  # what its finding can cause there
    function: Callable[[Any], Iterable[Finding]] = lambda facts: ()

    def __call__(self, function: Callable[[Any], Iterable[Finding]]) -> Rule:
        return replace(self, function=function)

    def apply(self, facts: object) -> tuple[list[Finding], int]:
        """Its findings, and how many things it examined."""
        findings, running = [], iter(self.function(facts))
        try:
            while True:
                findings.append(self.named(next(running)))
        except StopIteration as end:
            return findings, int(end.value or 0)
        except SystemExit:  # its code would pass for the trial's
            raise RuntimeError("it called sys.exit()") from None

    def named(self, finding: Finding) -> Finding:
        message = finding.message if finding.model is None else f"{finding.message} (Model {finding.model}.)"
        return finding.but(
            rule=self.name,
            severity="warning" if finding.only_warns else self.severity,
            message=shorten(sentence(message), limits.MESSAGE_CHARACTERS),
            evidence=list(dict.fromkeys(finding.evidence))[: limits.CITATIONS],
        )
