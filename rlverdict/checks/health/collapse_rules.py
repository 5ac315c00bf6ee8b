"""The ways in which a run dies. Their signs are found and weighed together in `symptoms`."""

from __future__ import annotations

from dataclasses import replace

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.symptoms.sign import Sign, Symptom, Weight
from rlverdict.model.policy import Role
from rlverdict.rules.at_steps import at_steps
from rlverdict.rules.outcome import Chapter
from rlverdict.rules.rule import Breach, Result, Rule

_SIGNALS: tuple[Role, ...] = ("reward", "grad_norm")


@Rule(
    "health.no-signal",
    "error",
    detects=(
        "For the last `no_signal_after` steps the mean reward is one constant, the gradient norm is 0, or no group has"
        " any variance; or the gradient norm is 0 throughout. A solved task is none of these, and a reward that never"
        " changed only warns while gradients flow."
    ),
    matters="From there on the run spends compute and learns nothing.",
    causes="A broken reward function or answer parser, responses cut off at the length cap, or a collapsed policy.",
    action="Read a few completions from the first such step, with their rewards.",
    tuning="`[health] no_signal_after`.",
    shows="collapse",
    live="once it lasts",
)
def no_signal(facts: Health) -> Result:
    breaches = []
    unknown = facts.run.ambiguous(lambda curve: curve.role == "grad_norm")
    for sign, breach in _found(facts, "no-signal"):
        may_have_gradients = sign.series.curve.role == "reward" and not sign.start
        breaches.append(replace(breach, excused_by=unknown) if may_have_gradients else breach)
    # A reward that is always 0 beside flowing gradients can only warn, so it earns no pass.
    lively = [series for training in facts.trainings for role in _SIGNALS for series in training.all(role)]
    could_fail = sum(bool(series.values.any()) for series in lively)
    return Result(could_fail + sum(not breach.only_warns for breach in breaches), breaches)


@Rule(
    "health.reward-collapse",
    "error",
    detects=(
        "The mean reward ends at half its best level or less, far beyond its own noise. A smaller fall, or a long"
        " outage that recovers, warns unless other signs bear it out."
    ),
    matters="The last checkpoint is worse than an earlier one.",
    causes="Too high a learning rate, off-policy drift, a reward server that fails, or a curriculum that got harder.",
    action="Take a checkpoint from before the fall, and compare completions from both sides of it.",
    shows="collapse",
    live="once it lasts",
)
def reward_collapse(facts: Health) -> Result:
    return _result(facts, "reward", "reward", least=8)


@Rule(
    "health.evaluation-falls",
    "error",
    detects=(
        "Most evaluation scores end far below their best. It is an error when they end below half of where they began,"
        " or when other signs bear it out."
    ),
    matters="The model is getting worse at the task, whatever its training reward says.",
    causes="A hacked reward, overfitting, or answers in a form that the evaluation cannot parse.",
    action="Read evaluation completions from the best checkpoint and from the last.",
    shows="collapse",
    live="once it lasts",
)
def evaluation_falls(facts: Health) -> Result:
    return _result(facts, "evaluation", "evaluation", least=3)


@Rule(
    "health.reward-part-dead",
    "error",
    detects=(
        "One reward function paid steadily, and then gives 0 or nothing to the end. One that was always 0 is"
        " not reported."
    ),
    matters="The others keep the total alive, while the model is no longer trained for what that one measured.",
    causes="A judge or sandbox that went down and whose errors score 0, or a format that the model has dropped.",
    action="Call that function by hand on a late completion.",
    shows="collapse",
    live="once it lasts",
)
def reward_part_dead(facts: Health) -> Result:
    return _result(facts, "reward-part", "reward_part", least=8)


@Rule(
    "health.divergence",
    "error",
    detects=(
        "Entropy ends above 3 and five times its calm level; the KL to the reference above 10 a token, or far below 0;"
        " the gradient norm at 100 times its early size; or a supervised loss above where it began. Less than that,"
        " an excursion that passes, and repeated spikes only warn."
    ),
    matters="The policy has left the region in which its updates mean anything, and seldom comes back whole.",
    causes="Too high a learning rate, no clipping, stale or mismatched log-probabilities, or half precision.",
    action="Go back to a checkpoint from before the take-off, and look at the trainer-against-engine gap there.",
    shows="collapse",
    live="once it lasts",
)
def divergence(facts: Health) -> Result:
    return _result(facts, "divergence", "entropy", "kl", "sequence_kl", "grad_norm", "loss", least=6)


@Rule(
    "health.truncated",
    "error",
    detects=(
        "For the last 20 steps, 95% of the completions are cut at the length cap and the reward has not risen."
        " Without a truncation metric, a mean length that sits on its cap counts."
    ),
    matters="The model is rewarded on answers that never end, and unlearns to stop.",
    causes="A cap that is too low for the task, a wrong end token or chat template, or a reward that pays for length.",
    action="Read the end of a few completions. Raise the cap, or mask or penalise truncated samples.",
    shows="collapse",
    live="once it lasts",
)
def truncated(facts: Health) -> Result:
    return _result(facts, "truncation", "truncation", least=5)


@Rule(
    "health.mode-collapse",
    "warning",
    detects=(
        "Entropy or length has collapsed while the reward is no better than at the start. Alone, it is reported"
        " only when both have, or when completions are a few tokens long."
    ),
    matters="The policy has settled on one short or fixed answer, and has stopped exploring.",
    causes=(
        "A length penalty that outweighs the task, too high a learning rate, or a reward that a trivial answer earns."
    ),
    action="Read a few late completions.",
    shows="collapse",
)
def mode_collapse(facts: Health) -> Result:
    return _result(facts, "mode-collapse", "entropy", "length", least=6)


def _result(facts: Health, symptom: Symptom, *roles: Role, least: int) -> Result:
    examined = sum(
        len(series) >= least for training in facts.trainings for role in roles for series in training.all(role)
    )
    return Result(examined, [breach for _, breach in _found(facts, symptom)])


def _found(facts: Health, symptom: Symptom) -> list[tuple[Sign, Breach]]:
    return [
        (sign, _breach(sign, f"collapse {number}"))
        for number, story in enumerate(facts.stories)
        for sign in story
        if sign.symptom == symptom
    ]


def _breach(sign: Sign, story: str) -> Breach:
    steps = sign.series.steps[sign.start : sign.end]
    breach = at_steps(sign.series.curve, steps, sign.message, only_warns=sign.weight < Weight.ERROR)
    chapter = Chapter(story=story, phrase=sign.phrase, is_hint=sign.weight == Weight.HINT)
    return replace(breach, chapter=chapter)
