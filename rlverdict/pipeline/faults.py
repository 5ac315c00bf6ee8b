"""One finding for each fault. The policy has had its say, so a rule that is off or waived has no part in this."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import inf

from rlverdict.model import limits
from rlverdict.model.finding import WORST_FIRST, Finding
from rlverdict.model.phrases import listed
from rlverdict.model.text import shorten
from rlverdict.rules.catalogue import catalogue

_DELAY = 10  # steps that an effect may take to show, at least


def overlapping(findings: Iterable[Finding]) -> Iterator[list[Finding]]:
    """The symptoms of each fault, in order. Most faults have one."""
    faults: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.part:
            faults[finding.part.fault].append(finding)
        else:
            yield [finding]
    for symptoms in faults.values():
        group: list[Finding] = []
        reach = -inf
        for symptom in sorted(symptoms, key=lambda symptom: symptom.step or 0):
            if group and (symptom.step or 0) > reach:
                yield group
                group = []
            group.append(symptom)
            reach = max(reach, inf if not symptom.part or symptom.part.reach is None else symptom.part.reach)
        yield group


def borne_out(symptoms: list[Finding]) -> list[Finding]:
    """A score that stays down may be a harder curriculum, but not beside another symptom."""
    if len(symptoms) < 2 or all(map(is_hint, symptoms)):
        return symptoms
    return [
        each.but(only_warns=False, part=each.part.model_copy(update={"is_hint": False}))
        if each.part and each.part.is_harm
        else each
        for each in symptoms
    ]


def is_hint(finding: Finding) -> bool:
    return bool(finding.part and finding.part.is_hint)


def as_one(symptoms: list[Finding]) -> Finding | None:
    """Under the rule of the first, and as serious as the worst. Hints alone are no finding."""
    weighty = [symptom for symptom in symptoms if not is_hint(symptom)]
    if not weighty or len(symptoms) == 1:
        return next(iter(weighty), None)
    worst = min(weighty, key=_seriousness)
    if worst.part and worst.part.is_echo:
        others = listed((each.part.phrase for each in symptoms if each.part and each is not worst), 4)
        return worst.but(message=shorten(f"{worst.message} It shows in {others} too.", limits.MESSAGE_CHARACTERS))
    events = "; ".join(
        f"at step {step}, {listed(each.part.phrase for each in at_once if each.part)}"
        for step, at_once in groupby((each for each in symptoms if each is not weighty[0]), key=lambda each: each.step)
    )
    first = weighty[0].but(severity=worst.severity, settled=worst.settled)
    return _joined(first, first, symptoms, f"Also {events}.")


def with_causes(findings: Sequence[Finding]) -> list[Finding]:
    """Where the curves and the samples show one fault at one time, the more serious finding takes the other in."""
    rules, joined = catalogue().rules, list(findings)
    for effect in findings:
        causes = [
            cause
            for cause in (joined if rules[effect.rule].shows else ())
            if rules[effect.rule].shows in rules[cause.rule].explains and _are_at_one_time(cause, effect)
        ]
        if causes:
            cause = min(causes, key=_seriousness)
            lead, other = sorted((cause, effect), key=_seriousness)
            symptoms = sorted((s for f in (cause, effect) for s in f.symptoms or [f]), key=lambda s: s.step or 0)
            first = min(lead, other, key=lambda finding: finding.step or 0)
            link = _link(effect, lead)
            is_listed = any(each.rule == other.rule for each in lead.symptoms)
            both = _joined(lead, first, symptoms, "" if is_listed else f"{link} ({other.rule}): {other.message}")
            joined = [both if each is lead else each for each in joined if each is not other]
    return joined


def _link(effect: Finding, lead: Finding) -> str:
    if catalogue().rules[effect.rule].shows == "no update":
        return "It shows in this too"
    return "The samples show more" if lead is effect else "The curves show it too"


def _are_at_one_time(cause: Finding, effect: Finding) -> bool:
    if any(finding.severity == "gap" or finding.step is None for finding in (cause, effect)):
        return False
    first, last = cause.step or 0, cause.last_step or 0
    return first <= (effect.last_step or 0) + 1 and (effect.step or 0) <= last + max(_DELAY, last - first)


def _joined(lead: Finding, first: Finding, symptoms: list[Finding], more: str) -> Finding:
    cited = [*lead.evidence[: limits.CITATIONS // 2], *(citation for each in symptoms for citation in each.evidence)]
    return lead.but(
        message=shorten(f"{lead.message} {more}".rstrip(), limits.MESSAGE_CHARACTERS),
        step=first.step,
        began=min((each.began for each in symptoms if each.began and each.began < (first.step or 0)), default=None),
        rollout=first.rollout,
        evidence=list(dict.fromkeys(cited))[: limits.CITATIONS],
        quotes=lead.quotes or next((each.quotes for each in symptoms if each.quotes), []),
        symptoms=symptoms[: limits.FINDINGS_OF_A_RULE],
    )


def _seriousness(finding: Finding) -> int:
    return WORST_FIRST.index(finding.severity)
