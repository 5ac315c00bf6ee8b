"""Scans keep no text. So the few samples that are shown are read a second time, once the checks have named them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from rlverdict.model import limits
from rlverdict.model.text import abridged
from rlverdict.model.verdict import Quote
from rlverdict.pipeline.plan.inputs import Inputs, Unit
from rlverdict.rules.outcome import Contrast, Outcome
from rlverdict.rules.registry import RULES
from rlverdict.trial.scan import Excerpt, Scan

Place = tuple[str, int]  # a path, and a row in that file


def worth_showing(outcomes: Mapping[str, Outcome]) -> Outcome:
    """The samples check's outcome. A run's first and last samples are shown for a collapse that they do not explain."""
    outcome, rules = outcomes["samples"], {claim.finding.rule for each in outcomes.values() for claim in each.claims}
    contrasts = [contrast for contrast in outcome.figures.contrasts if contrast.rule]
    if not contrasts and any(RULES[rule].shows == "collapse" for rule in rules):
        return outcome
    return _with_contrasts(outcome, contrasts)


def places(outcome: Outcome) -> set[Place]:
    return {(quote.where.path, quote.row) for quote in _quotes(outcome)}


def units(trial: Inputs, wanted: Iterable[Place]) -> list[Unit]:
    """A unit for each file that holds one of these samples."""
    rows: dict[str, list[int]] = {}
    for path, row in sorted(wanted):
        rows.setdefault(path, []).append(row)
    return [
        msgspec.structs.replace(unit, entries=(entry,), wanted=tuple(rows[entry.path]))
        for unit in (trial.units if rows else ())
        for entry in unit.entries
        if entry.path in rows
    ]


def excerpts(scans: Iterable[Scan]) -> dict[Place, Excerpt]:
    return {(excerpt.path, excerpt.row): excerpt for scan in scans for excerpt in scan.excerpts}


def with_text(outcome: Outcome, texts: Mapping[Place, Excerpt]) -> Outcome:
    def filled(quotes: Sequence[Quote]) -> list[Quote]:
        return [_filled(quote, texts.get((quote.where.path, quote.row))) for quote in quotes]

    claims = [
        claim.model_copy(update={"finding": claim.finding.model_copy(update={"quotes": filled(claim.finding.quotes)})})
        for claim in outcome.claims
    ]
    contrasts = [
        Contrast(rule=c.rule, before=filled(c.before), after=filled(c.after)) for c in outcome.figures.contrasts
    ]
    return _with_contrasts(outcome.model_copy(update={"claims": claims}), contrasts)


def _filled(quote: Quote, excerpt: Excerpt | None) -> Quote:
    if excerpt is None:
        return quote
    texts = {"prompt": excerpt.prompt, "completion": excerpt.completion}
    return quote.model_copy(
        update={name: text and abridged(text, limits.QUOTE_CHARACTERS) for name, text in texts.items()}
    )


def _quotes(outcome: Outcome) -> Iterator[Quote]:
    for claim in outcome.claims:
        yield from claim.finding.quotes
    for contrast in outcome.figures.contrasts:
        yield from (*contrast.before, *contrast.after)


def _with_contrasts(outcome: Outcome, contrasts: list[Contrast]) -> Outcome:
    return outcome.model_copy(update={"figures": outcome.figures.model_copy(update={"contrasts": contrasts})})
