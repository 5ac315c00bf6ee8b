"""One finding for each fault: its symptoms are told in order, under the rule of the most serious."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby

from rlverdict.model import limits
from rlverdict.model.phrases import listed
from rlverdict.model.text import shorten
from rlverdict.model.verdict import Finding
from rlverdict.rules.outcome import Chapter
from rlverdict.rules.rule import Rule

_SERIOUSNESS = ("error", "gap", "warning")
_DELAY = 10  # steps


def told(found: Iterable[tuple[Finding, Chapter | None]]) -> list[Finding]:
    """The policy has had its say. A waived finding stays apart, so it takes no other symptom with it."""
    findings = []
    stories: dict[str, list[tuple[Finding, Chapter]]] = defaultdict(list)
    for finding, chapter in found:
        if chapter and not finding.waived:
            stories[chapter.story].append((finding, chapter))
        else:
            findings.append(finding)
    for story in stories.values():
        if weighty := [finding for finding, chapter in story if not chapter.is_hint or finding.severity != "warning"]:
            findings.append(_as_one(story, weighty))
    return findings


def _as_one(story: list[tuple[Finding, Chapter]], weighty: list[Finding]) -> Finding:
    lead = min(weighty, key=lambda finding: _SERIOUSNESS.index(finding.severity))
    if not story[1:]:
        return lead
    if story[0][1].is_echo:
        lead = min(weighty, key=lambda finding: (_SERIOUSNESS.index(finding.severity), finding.step or 0))
        others = listed((chapter.phrase for finding, chapter in story if finding is not lead), 4)
        return lead.model_copy(update={"message": shorten(f"{lead.message} It shows in {others} too.", 1000)})
    in_order = sorted(story, key=lambda each: each[0].step or 0)
    first = min(weighty, key=lambda finding: finding.step or 0)
    cited = [*lead.evidence, *(citation for finding, _ in in_order for citation in finding.evidence)]
    events = "; ".join(
        f"at step {step}, {listed(chapter.phrase for _, chapter in at_once)}"
        for step, at_once in groupby(in_order, key=lambda each: each[0].step)
    )
    change = {
        "quotes": lead.quotes or first.quotes,
        "message": shorten(f"{lead.message} In order: {events}.", 1000),
        "step": first.step,
        "rollout": first.rollout,
        "evidence": list(dict.fromkeys(cited))[: limits.CITATIONS],
    }
    return lead.model_copy(update=change)


def with_causes(findings: list[Finding], rules: Mapping[str, Rule]) -> list[Finding]:
    """Where the curves and the samples show one fault at one time, the more serious finding tells both.

    The other stays, so that a program that looks for its rule finds it whether or not the trial has a dump.
    """
    joined = list(findings)
    for effect in (finding for finding in findings if rules[finding.rule].shows and _can_be_joined(finding)):
        causes = [
            finding
            for finding in joined
            if rules[effect.rule].shows in rules[finding.rule].explains
            and _can_be_joined(finding)
            and _overlap(finding, effect)
        ]
        if causes:
            cause = min(causes, key=lambda finding: _SERIOUSNESS.index(finding.severity))
            is_effect_worse = _SERIOUSNESS.index(effect.severity) < _SERIOUSNESS.index(cause.severity)
            lead, other = (effect, cause) if is_effect_worse else (cause, effect)
            joined = [_telling_both(lead, other, is_effect_worse) if each is lead else each for each in joined]
    return joined


def _can_be_joined(finding: Finding) -> bool:
    return not finding.waived and finding.severity != "gap" and finding.step is not None


def _overlap(cause: Finding, effect: Finding) -> bool:
    """An effect may take a while to show."""
    first, last = cause.step or 0, cause.last_step or 0
    return first <= (effect.last_step or 0) + 1 and (effect.step or 0) <= last + max(_DELAY, last - first)


def _telling_both(lead: Finding, other: Finding, is_in_curves: bool) -> Finding:
    link = "The samples show more" if is_in_curves else "The curves show it too"
    first = min(lead, other, key=lambda finding: finding.step or 0)
    change = {
        "message": shorten(f"{lead.message} {link} ({other.rule}): {other.message}", 1000),
        "step": first.step,
        "rollout": first.rollout,
        "evidence": list(dict.fromkeys([*lead.evidence[:4], *other.evidence]))[: limits.CITATIONS],
    }
    return lead.model_copy(update=change)
