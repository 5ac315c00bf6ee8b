"""Completions that are no answers."""

from __future__ import annotations

from dataclasses import replace

from rlverdict.checks.samples import quoting
from rlverdict.checks.samples.facts import Audit
from rlverdict.checks.samples.stretch import Stretch, stretch
from rlverdict.rules.outcome import Chapter
from rlverdict.rules.rule import NOTHING_TO_JUDGE, Breach, Result, Rule
from rlverdict.trial.lazy import pl

_HOW = " It is an error if that holds for most of the last samples, and else a warning."


@Rule(
    "samples.token-soup",
    "error",
    detects="Far more completions than at the start keep changing script, or repeat no word or syllable." + _HOW,
    matters="The engine is sampling noise, so nothing is learned and the model may be ruined.",
    causes="Damaged or half-loaded weights in the engine, an entropy that exploded, or another tokenizer.",
    action="Sample from the trainer's checkpoint of that step. If it reads well, the fault is in the weight sync.",
    explains=("collapse", "engine gap"),
    live="once it lasts",
)
def token_soup(facts: Audit) -> Result:
    what = "of the completions are token soup"
    breaches = _found(facts, "mixed_scripts", "has_text", what) or _found(facts, "no_language", "has_variety", what)
    return Result(facts.total("has_text"), breaches)


@Rule(
    "samples.loops",
    "error",
    detects="Far more completions than at the start are for the most part one phrase, repeated." + _HOW,
    matters="They spend the token budget, end without an answer, and are often how a collapse begins.",
    causes="Entropy that fell too far, truncated samples that are masked and so never punished, or a wrong stop token.",
    action="Go back to a checkpoint before that step, and see that a looping answer gets the lowest reward.",
    explains=("collapse",),
    live="once it lasts",
)
def loops(facts: Audit) -> Result:
    what = "of the completions loop, repeating one phrase"
    return Result(facts.total("has_text"), _found(facts, "looping", "has_text", what))


@Rule(
    "samples.empty",
    "error",
    detects="Far more completions than at the start are empty." + _HOW,
    matters="The model has learned to say nothing, or the engine returns nothing.",
    causes=(
        "A length penalty or a judge that favours silence, requests that time out, or a stop string in the template."
    ),
    action="See what reward an empty answer gets, and read the engine's log at that step.",
    explains=("collapse",),
    live="once it lasts",
)
def empty(facts: Audit) -> Result:
    breaches = _found(facts, "blank", "has_text", "of the completions are empty", may_be_wanted=False)
    chapter = Chapter(story="empty answers", phrase="completions are empty")
    return Result(facts.total("has_text"), [replace(breach, chapter=chapter) for breach in breaches])


@Rule(
    "samples.identical",
    "error",
    detects=(
        "In far more groups than at the start, all completions are the same, though by the engine's own probabilities"
        " that is no chance. Without those, only long answers short of the best reward count." + _HOW
    ),
    matters="Such a group has no advantage, so it teaches nothing.",
    causes="One seed for every request of a group, a temperature of 0, a cache of responses, or collapsed entropy.",
    action="Look at the sampling parameters that reach the engine, the seed first.",
    explains=("collapse",),
)
def identical(facts: Audit) -> Result:
    if not facts.total("open_group"):
        return NOTHING_TO_JUDGE
    if not (found := stretch(facts.steps, "alike", "open_group")):
        return Result(facts.total("open_group"))
    rows = facts.at(found.steps["step"][0]).filter(pl.col("alike").any().over("group"))
    message = _message(found, "of the groups have identical completions, as if their samples shared one seed")
    return Result(
        facts.total("open_group"), [quoting.breach(facts, message, found.steps, rows, found.count, not found.prevails)]
    )


def _found(facts: Audit, mark: str, among: str, what: str, may_be_wanted: bool = True) -> list[Breach]:
    """Text that looks odd and is paid well may be what the task asks for: a grid, a cipher, a translation."""
    if not facts.has_samples or not (found := stretch(facts.steps, mark, among)):
        return []
    paid = int(found.steps[f"{mark}_paid"].sum()) / found.count
    if found.before is None and paid > 0.1:
        return []
    is_in_doubt = (may_be_wanted and paid > 0.5) or (found.before is None and not facts.total("scored"))
    message = _message(found, what) + (" They are rewarded well." if paid > 0.5 else "")
    rows = quoting.showing(facts, found.steps, mark)
    return [quoting.breach(facts, message, found.steps, rows, found.count, is_in_doubt or not found.prevails)]


def _message(found: Stretch, what: str) -> str:
    before = "" if found.before is None else f", against {found.before:.0%} before"
    return f"{quoting.when(found.steps)}, {found.share:.0%} {what}{before}."
