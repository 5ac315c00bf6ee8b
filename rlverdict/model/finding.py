"""A finding: the one type that a rule yields, the policy weighs and the verdict stores."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from operator import not_
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from rlverdict.model import limits
from rlverdict.model.citation import Citation, Frozen
from rlverdict.model.hole import Hole

T = TypeVar("T")
Severity = Literal["error", "gap", "warning"]
WORST_FIRST: tuple[Severity, ...] = ("error", "gap", "warning")
# What a rule tells the combining step. It is cached with the finding, and cleared before the verdict.
Working = Annotated[T, Field(exclude_if=not_), SkipJsonSchema()]


class Symptom(Frozen):
    """A finding's part in a fault that has several symptoms. Those of one `fault` that overlap in time are joined."""

    fault: str
    phrase: str
    """A few words for the list of symptoms."""
    reach: int | None = None
    """The last step at which another symptom may begin. Without one, any may."""
    is_echo: bool = False
    """It is the same thing under another metric's name, which `phrase` is."""
    is_hint: bool = False
    """Sound runs show it too, so it is no finding on its own."""
    is_harm: bool = False
    """It is lasting damage, and an error if anything else shows how it came about."""


class Waived(Frozen):
    """Why a finding does not count."""

    reason: str
    severity: Severity
    """What the finding's severity would have been."""


class Quote(Frozen):
    """A sample that shows a finding."""

    sample: str
    """Its name for `rlverdict trace`."""
    step: int | None = None
    where: Citation
    row: int
    """Its place among the samples of that file, from 0."""
    facts: str
    """Its reward, advantage and the like."""
    prompt: str | None = None
    completion: str | None = None
    """Abridged, like the prompt. Both are absent under `[samples] quote = false`."""


class Finding(Frozen):
    """One fault, or one hole in the evidence."""

    rule: str
    severity: Severity
    step: int | None = None
    """The first rollout (witness, weights, versions) or step (metrics, health, samples) at which it shows.

    A dump that names no rollout is placed by the newest weight version of its batch.
    """
    last_step: int | None = None
    began: int | None = None
    """Of a slow fall, whose `step` is half-way down: the step at which it had lost a fifth of the fall."""
    rollout: int | None = None
    """The rollout in which `step` falls, where that is known."""
    count: int = 1
    """The true number of samples or steps affected."""
    samples: list[int | str] = Field(default_factory=list)
    """At most 100, sorted."""
    cells: list[int] = Field(default_factory=list)
    metric: str | None = None
    model: str | None = None
    message: str
    evidence: list[Citation] = Field(default_factory=list)
    quotes: list[Quote] = Field(default_factory=list)
    """At most three."""
    waived: Waived | None = None
    """Set when a waiver of the policy has lowered the finding to a warning."""
    settled: bool = True
    """False in a live verdict for what may yet pass. Until it has settled it only warns, whatever the policy."""
    symptoms: list[Finding] = Field(default_factory=list)
    """Where one fault broke several rules: each one's own finding, in order."""

    only_warns: Working[bool] = False
    reports: Working[Sequence[Hole]] = ()
    excused_by: Working[Sequence[Hole]] = ()
    follows_from: Working[Sequence[str]] = ()
    part: Working[Symptom | None] = None
    earlier_quotes: Working[Sequence[Quote]] = ()

    @classmethod
    def of(
        cls,
        message: str,
        evidence: Sequence[Citation] = (),
        *,
        step: int | None = None,
        last_step: int | None = None,
        rollout: int | None = None,
        count: int | None = None,
        samples: Collection[int | str] = (),
        cells: Collection[int] = (),
        metric: str | None = None,
        model: str | None = None,
        quotes: Sequence[Quote] = (),
        settled: bool = True,
        only_warns: bool = False,
        reports: Sequence[Hole] = (),
        excused_by: Sequence[Hole] = (),
        follows_from: Sequence[str] = (),
        earlier_quotes: Sequence[Quote] = (),
    ) -> Finding:
        """What a rule yields. It gets its name and its severity from that rule.

        Args:
            count: The number of samples, unless it is given.
            only_warns: It is a mild case, short of what the rule's severity is for.
            reports: The holes that it is about.
            excused_by: The holes in which evidence against it may lie.
            follows_from: It is left out beside a finding of one of these rules, which says the same.
            earlier_quotes: Samples from before it, for the report.
        """
        in_order = sorted(samples, key=lambda sample: (isinstance(sample, str), sample))
        return cls(
            rule="",
            severity="warning",
            step=step,
            last_step=step if last_step is None else last_step,
            rollout=rollout,
            count=count or len(in_order) or 1,
            samples=in_order[: limits.SAMPLES_IN_FINDING],
            cells=sorted(cells),
            metric=metric,
            model=model,
            message=message,
            evidence=list(dict.fromkeys(evidence))[: limits.CITATIONS],
            quotes=list(quotes[: limits.QUOTES]),
            settled=settled,
            only_warns=bool(only_warns),
            reports=reports,
            excused_by=excused_by,
            follows_from=follows_from,
            earlier_quotes=earlier_quotes,
        )

    def but(self, **changes: Any) -> Finding:
        return self.model_copy(update=changes)

    def published(self) -> Finding:
        symptoms = [symptom.published() for symptom in self.symptoms]
        working = {name: field.default for name, field in Finding.model_fields.items() if field.exclude_if}
        return self.but(symptoms=symptoms, **working)
