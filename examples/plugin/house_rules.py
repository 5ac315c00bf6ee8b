"""A check of your own, with one rule and a table in the policy."""

from rlverdict.plugin import Check, Findings, Rule, Section, Subject, at_steps


class HousePolicy(Section):
    longest: float = 2000


@Rule(
    "house.too-long",
    "error",
    detects="The mean length of the completions is over `[house] longest`.",
    matters="Our servers cut longer answers off.",
    causes="No length penalty.",
    action="Add one.",
)
def too_long(subject: Subject) -> Findings:
    lengths, longest = subject.trial.curves.in_role("length"), subject.policy(HousePolicy).longest
    for curve in lengths:
        if (over := curve.values > longest).any():
            yield at_steps(curve, curve.steps[over], f"The mean length, {curve.name}, is over {longest:g} tokens.")
    return len(lengths)


CHECK = Check(
    "house",
    asks="Does the model fit our servers?",
    needs="Needs a metric of the completions' length.",
    rules=[too_long],
    policy={"house": HousePolicy},
)
