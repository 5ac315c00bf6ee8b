"""One finding for each fault: its symptoms are told in order, under the rule of the most serious."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby

from rlverdict.checks.outcome import Chapter
from rlverdict.evidence import limits
from rlverdict.verdict import Finding
from rlverdict.words import listed, shorten

_SERIOUSNESS = ("error", "gap", "warning")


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
        "message": shorten(f"{lead.message} In order: {events}.", 1000),
        "step": first.step,
        "rollout": first.rollout,
        "evidence": list(dict.fromkeys(cited))[: limits.CITATIONS],
    }
    return lead.model_copy(update=change)
