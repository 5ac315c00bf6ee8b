"""A check made of plain functions on a trial's frames."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from rlverdict.model.finding import Finding
from rlverdict.rules.check import Check, Subject
from rlverdict.rules.rule import Rule
from rlverdict.trial.frames import Frames


def check_of(name: str, *functions: Callable[[Frames], Iterable[Finding]]) -> Check:
    """Each function is a rule of its own name, whose findings are errors. It earns no pass."""

    def rule(function: Callable[[Frames], Iterable[Finding]]) -> Rule:
        detects, title = function.__doc__ or "What its function says.", function.__name__.replace("_", "-")
        words = ("It is a rule of your own.", "Its author will know.", "Read its finding.")
        return Rule(f"{name}.{title}", "error", detects, *words, function=function)

    def frames(subject: Subject) -> Frames:
        return Frames(subject.trial, subject.texts)

    rules = list(map(rule, functions))
    asks, needs = "Do your own rules hold?", "It only fails a trial."
    return Check(name, asks=asks, needs=needs, rules=rules, prepare=frames, reads_text=True)
