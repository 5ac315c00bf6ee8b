"""Signs of a reward that is hacked or flaky. Each has honest lookalikes, so they only warn."""

from __future__ import annotations

import math
from dataclasses import replace

from rlverdict.checks.samples import quoting
from rlverdict.checks.samples.facts import Audit
from rlverdict.model.phrases import counted
from rlverdict.rules.outcome import Chapter
from rlverdict.rules.rule import Result, Rule
from rlverdict.trial.lazy import pl

_FEWEST_PAIRS = 200


@Rule(
    "samples.bad-answers-win",
    "warning",
    detects="Empty or truncated answers beat the others of their group at least twice as often as they lose.",
    matters="The model is being taught to give them.",
    causes=(
        "A judge that passes what it cannot parse, a default reward on errors, or a penalty that outweighs the task."
    ),
    action="Run the reward function on an empty answer, and on one that is cut off.",
)
def bad_answers_win(facts: Audit) -> Result:
    breaches, examined = [], 0
    for mark, what in (("blank", "empty"), ("cut", "truncated")):
        examined += facts.total(f"{mark}_wins") + facts.total(f"{mark}_loses")
        if not facts.total(f"{mark}_wins"):
            continue
        # From the step at which they begin to gain, as a hack may be found late.
        balance = (pl.col(f"{mark}_wins") - 2 * pl.col(f"{mark}_loses")).cum_sum(reverse=True)
        steps = facts.steps.filter(pl.int_range(pl.len()) >= balance.arg_max())
        wins, losses = (int(steps[f"{mark}_{each}"].sum()) for each in ("wins", "loses"))
        if wins >= 2 * losses and wins - losses >= 4.5 * math.sqrt(max(wins + losses, 1)):
            steps = steps.filter(pl.col(f"{mark}_wins") > 0)
            message = (
                f"{quoting.when(steps)}, {what} answers beat the others of their group {counted(wins, 'time')},"
                f" and lose {counted(losses, 'time')}."
            )
            breach = quoting.breach(facts, message, steps, quoting.showing(facts, steps, f"{mark}_wins"), wins)
            breaches.append(replace(breach, chapter=Chapter(story=f"{what} answers", phrase=f"{what} answers win")))
    return Result(examined, breaches)


@Rule(
    "samples.flaky-reward",
    "warning",
    detects="Of the answers that are given twice within a group, at least five, and a tenth, get another reward.",
    matters="Their advantages are noise.",
    causes="A judge that samples, tests that time out under load, or rewards that are handed to the wrong samples.",
    action="Score the quoted answer several times, alone and under load.",
)
def flaky_reward(facts: Audit) -> Result:
    repeats, rescored = facts.total("repeat"), facts.total("rescored")
    if rescored < max(5, repeats / 10):
        return Result(repeats)
    steps = facts.steps.filter(pl.col("rescored") > 0)
    message = (
        f"{quoting.when(steps)}, the same answer to one prompt is scored differently:"
        f" {rescored:,} of the {counted(repeats, 'time')} that an answer was repeated."
    )
    return Result(
        repeats, [quoting.breach(facts, message, steps, quoting.showing(facts, steps, "with_rescored"), rescored)]
    )


@Rule(
    "samples.reward-follows-length",
    "warning",
    detects="Within groups, the longer of two answers is rewarded better, or else worse, 19 times in 20.",
    matters="The model learns a length, and nothing about the task.",
    causes=(
        "The task's own reward is constant, so that a length term is all that is left; or a judge that likes length."
    ),
    action="Look at each reward function's variance within groups.",
)
def reward_follows_length(facts: Audit) -> Result:
    pairs = facts.total("longer")
    for mark, how in (("longer_wins", "better"), ("longer_loses", "worse")):
        if pairs >= _FEWEST_PAIRS and (count := facts.total(mark)) >= 0.95 * pairs:
            steps = facts.steps.filter(pl.col(mark) > 0)
            message = (
                f"The reward only follows length: in {count / pairs:.0%} of {counted(pairs, 'pair')} of answers"
                f" to one prompt, the longer is scored {how}."
            )
            return Result(pairs, [quoting.breach(facts, message, steps, quoting.showing(facts, steps, mark), count)])
    return Result(pairs)
