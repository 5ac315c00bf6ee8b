"""What a test of fault tolerance expects to have happened."""

from __future__ import annotations

from itertools import zip_longest

from rlverdict.checks.health.facts import Health
from rlverdict.checks.health.incidents import mishaps
from rlverdict.model.phrases import counted
from rlverdict.model.policy import Expected
from rlverdict.rules.rule import NOTHING_TO_JUDGE, Breach, Result, Rule
from rlverdict.trial.events import Reconfigure


@Rule(
    "health.too-few-healings",
    "error",
    detects="The log shows fewer healings of a cell than `[recovery] min_healings` demands.",
    matters="A test of fault tolerance in which no fault fired passes without having tested anything.",
    causes="The fault injector did not run, the run was too short for it, or the crashed cell never came back.",
    action="Read the injector's log, and the crashes on the timeline.",
    tuning="`[recovery] min_healings`; at 0 the rule is off.",
    live="at the end",
)
def too_few_healings(facts: Health) -> Result:
    run, wanted = facts.run, facts.policy.recovery.min_healings
    if not wanted or not run.logs:
        return NOTHING_TO_JUDGE
    healings = [event for log in run.logs for event in log.of(Reconfigure) if event.healed]
    if len(healings) >= wanted:
        return Result(1)
    message = f"The policy demands {counted(wanted, 'healing')}, but the log shows {len(healings) or 'none'}."
    evidence = list(map(run.cite, healings or run.logs[0].events[-1:]))
    return Result(1, [Breach(message, evidence, count=wanted - len(healings), excused_by=run.unreadable("events"))])


@Rule(
    "health.recovery-differs",
    "error",
    detects="The crashes and healings in the log are not exactly those of `[recovery] sequence`, in that order.",
    matters="The test did not go as it was written: a fault did not fire, a cell stayed down, or another fell with it.",
    causes="The injector's schedule changed, a healing came late, or a real fault came on top of the injected ones.",
    action="Compare the timeline with the sequence.",
    tuning="Leave `cell` or `rollout` out of an entry where it may vary.",
    live="at the end",
)
def recovery_differs(facts: Health) -> Result:
    run, wanted = facts.run, facts.policy.recovery.sequence
    if wanted is None or not run.logs:
        return NOTHING_TO_JUDGE
    happened = sorted((each for log in run.logs for each in mishaps(log)), key=lambda each: each.event.time)
    seen = [
        (Expected.model_construct(kind=each.kind, cell=cell, rollout=each.event.rollout), each.event)
        for each in happened
        for cell in sorted(each.cells)
    ]
    for place, (expected, entry) in enumerate(zip_longest(wanted, seen), 1):
        found, event = entry or (None, run.logs[0].events[-1])
        if not _matches(expected, found):
            message = (
                f"As entry {place} of its sequence the policy expects {_told(expected)}, but the log shows"
                f" {_told(found)}."
            )
            unread = run.unreadable("events")
            return Result(
                1, [Breach(message, [run.cite(event)], step=event.rollout, rollout=event.rollout, excused_by=unread)]
            )
    return Result(1)


def _matches(expected: Expected | None, found: Expected | None) -> bool:
    if not expected or not found:
        return False
    return (
        expected.kind == found.kind
        and expected.cell in (None, found.cell)
        and expected.rollout in (None, found.rollout)
    )


def _told(entry: Expected | None) -> str:
    if not entry:
        return "nothing more"
    cell = "" if entry.cell is None else f" of cell {entry.cell}"
    return f"a {entry.kind}{cell}" + ("" if entry.rollout is None else f" at rollout {entry.rollout}")
