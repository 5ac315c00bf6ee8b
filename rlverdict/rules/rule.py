"""What a rule and a check are."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from itertools import groupby
from typing import Any, Generic, Literal, TypeVar

from rlverdict.model import limits
from rlverdict.model.phrases import sentence
from rlverdict.model.policy import CheckName, Policy
from rlverdict.model.text import shorten
from rlverdict.model.verdict import Citation, Finding, Quote, Severity
from rlverdict.rules.outcome import Chapter, Claim, HoleId, Outcome
from rlverdict.trial.holes import Hole
from rlverdict.trial.run import Run
from rlverdict.trial.scan import Kind

Facts = TypeVar("Facts")
Effect = Literal["collapse", "engine gap"]


@dataclass(frozen=True)
class Breach:
    """A finding, before its rule and the policy have given it a name and a severity."""

    message: str
    evidence: Sequence[Citation] = ()
    _: KW_ONLY
    step: int | None = None
    last_step: int | None = None
    rollout: int | None = None
    count: int | None = None  # the number of samples, unless given
    samples: Collection[int | str] = ()
    cells: Collection[int] = ()
    metric: str | None = None
    model: str | None = None
    only_warns: bool = False
    reports: Sequence[Hole] = ()  # the holes that this breach is about
    excused_by: Sequence[Hole] = ()  # the holes in which evidence against it may lie
    chapter: Chapter | None = None
    quotes: Sequence[Quote] = ()
    earlier_quotes: Sequence[Quote] = ()  # of samples from before it, for the report


@dataclass(frozen=True)
class Result:
    """What a rule examined, and what it found."""

    examined: int  # how many things it could have failed; with none, it earns no pass
    breaches: Sequence[Breach] = ()


NOTHING_TO_JUDGE = Result(0)


@dataclass(frozen=True)
class Rule:
    """A rule's entry in the catalogue. As a decorator, it marks the function that applies the rule."""

    name: str
    severity: Severity
    detects: str
    matters: str
    causes: str
    action: str
    tuning: str = ""
    fixed: bool = False  # no policy can lower or waive it
    # In a running trial: "at the end" is not applied yet, and "once it lasts" warns until the breach has lasted.
    live: Literal["at once", "once it lasts", "at the end"] = "at once"
    shows: Effect | None = None  # in the curves
    explains: tuple[Effect, ...] = ()  # what its breach can cause there

    def __call__(self, apply: Callable[[Facts], Result]) -> Judge[Facts]:
        return Judge(self, apply)

    def claim(self, breach: Breach) -> Claim:
        return Claim(
            finding=self.finding(breach),
            reports=list(map(HoleId.of, breach.reports)),
            excused_by=list(map(HoleId.of, breach.excused_by)),
            chapter=breach.chapter,
        )

    def finding(self, breach: Breach) -> Finding:
        samples = sorted(breach.samples, key=lambda sample: (isinstance(sample, str), sample))
        message = breach.message if breach.model is None else f"{breach.message} (Model {breach.model}.)"
        return Finding(
            rule=self.name,
            severity="warning" if breach.only_warns else self.severity,
            step=breach.step,
            last_step=breach.step if breach.last_step is None else breach.last_step,
            rollout=breach.rollout,
            count=breach.count or len(samples) or 1,
            samples=samples[: limits.SAMPLES_IN_FINDING],
            cells=sorted(breach.cells),
            metric=breach.metric,
            model=breach.model,
            message=shorten(sentence(message), 1000),
            evidence=list(dict.fromkeys(breach.evidence))[: limits.CITATIONS],
            quotes=list(breach.quotes[: limits.QUOTES]),
        )


@dataclass(frozen=True)
class Judge(Generic[Facts]):
    rule: Rule
    apply: Callable[[Facts], Result]


@dataclass(frozen=True)
class Subject:
    trial: Run
    baselines: Sequence[Run]
    policy: Policy


@dataclass(frozen=True)
class Check(Generic[Facts]):
    name: CheckName
    asks: str
    reads: tuple[Kind, ...]
    reads_of_baselines: Callable[[Policy], tuple[Kind, ...]]
    uses: dict[str, Any]  # the parts of the policy that it is shown, as pydantic's `include`
    prepare: Callable[[Subject], Facts]
    judges: tuple[Judge[Facts], ...]
    depends_on: Callable[[Facts], list[Hole]]  # the holes in the files and metrics that it needs
    describe: Callable[[Facts], Outcome]  # coverage, notes and figures
    needs: str  # what would turn it on


def stretches(examined: Iterable[int], bad: Collection[int]) -> list[list[int]]:
    """The bad rollouts, grouped so that only one that was examined and found good ends a group."""
    groups = groupby(sorted({*examined, *bad}), key=bad.__contains__)
    return [list(group) for is_bad, group in groups if is_bad]
