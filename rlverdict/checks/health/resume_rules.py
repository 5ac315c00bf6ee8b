"""State that a job failed to restore when it resumed."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from rlverdict.checks.health.facts import Health
from rlverdict.model.phrases import apart, counted, span
from rlverdict.model.verdict import Citation
from rlverdict.rules.at_steps import at_steps
from rlverdict.rules.outcome import Chapter
from rlverdict.rules.rule import NOTHING_TO_JUDGE, Breach, Result, Rule
from rlverdict.trial.curves import NO_ROLLOUT, Curve, Floats, Integers


@Rule(
    "health.data-replayed",
    "warning",
    detects=(
        "After a restart, most of a rollout's prompts have been trained on before, though they were new until then."
    ),
    matters="The run repeats part of its data and, for a fixed number of steps, never reaches the rest.",
    causes="The data loader's position or shuffle seed is not in the checkpoint.",
    action="Save and restore the loader's state. It is harmless if an epoch happened to end just there.",
)
def data_replayed(facts: Health) -> Result:
    breaches, were_new = [], True
    first_seen: dict[int, str] = {}
    for rows in facts.rollouts if facts.restarts else ():
        number, path, prompts = rows["rollout"][0], rows["path"][0], set(rows["digest"].drop_nulls())
        old = [prompt for prompt in sorted(prompts) if prompt in first_seen]
        are_new = len(old) * 2 <= len(prompts)
        if number in facts.restarts and were_new and not are_new:
            breaches.append(
                Breach(
                    f"After the restart, rollout {number} trains again on {counted(len(old), 'earlier prompt')}"
                    f" out of {len(prompts):,}.",
                    [Citation(path=path), Citation(path=first_seen[old[0]])],
                    step=number,
                    rollout=number,
                    samples=rows.filter(rows["digest"].is_in(old))["number"].drop_nulls().to_list(),
                )
            )
        were_new = are_new
        first_seen |= dict.fromkeys(prompts.difference(old), path)
    return Result(len(facts.rollouts) if facts.restarts else 0, breaches)


@Rule(
    "health.data-skipped",
    "warning",
    detects="At a restart the sample indices jump ahead, though they run on without a hole everywhere else.",
    matters="The prompts in between were drawn, but never trained on.",
    causes="The loader's position was saved after prefetching, and what was in flight was lost with the job.",
    action="Save the position of the last sample that was trained, or save the buffer too.",
)
def data_skipped(facts: Health) -> Result:
    indexed = [(rows, indices) for rows in facts.rollouts if (indices := sorted(set(rows["number"].drop_nulls())))]
    if not facts.restarts or any(indices[-1] - indices[0] >= len(indices) for _, indices in indexed):
        return NOTHING_TO_JUDGE
    breaches = []
    for (earlier, before), (rows, after) in pairwise(indexed):
        number = rows["rollout"][0]
        if number != earlier["rollout"][0] + 1 or after[0] <= before[-1] + 1:
            continue
        if number not in facts.restarts:
            return NOTHING_TO_JUDGE  # this trainer leaves holes anyway, as dynamic sampling does
        skipped = range(before[-1] + 1, after[0])
        breaches.append(
            Breach(
                f"The restart at rollout {number} skipped {span('sample', skipped[0], skipped[-1])}.",
                [Citation(path=rows["path"][0]), Citation(path=earlier["path"][0])],
                step=number,
                rollout=number,
                count=len(skipped),
                samples=skipped[:100],
            )
        )
    return Result(len(indexed), breaches)


@Rule(
    "health.lr-jump",
    "warning",
    detects=(
        "At a restart the learning rate changes by over 5%, and by over five times as much as in the steps before."
        " Where no restart is known, a decaying rate that jumps up, or begins its warm-up again, counts as one."
    ),
    matters="The resumed run follows another schedule than the one that was planned.",
    causes="The scheduler's state is not in the checkpoint, or the number of steps was changed.",
    action="Restore the scheduler together with the optimizer.",
)
def lr_jump(facts: Health) -> Result:
    rates, breaches = facts.run.curves.in_role("learning_rate"), []
    for curve in rates:
        steps, values, restarts = curve.steps, curve.values, _restart_places(curve, facts)
        for place in sorted({*restarts, *_schedule_resets(curve)}):
            if _jumps(steps, values, place):
                old, new = apart(float(values[place - 1]), float(values[place]))
                why = "where the job resumed" if place in restarts else "as if its schedule had begun again at a resume"
                message = f"The learning rate, {curve.name}, jumps from {old} to {new} at step {steps[place]}, {why}."
                breach = at_steps(curve, steps[place : place + 1], message, curve.cite(steps[place - 1]))
                chapter = Chapter(story=f"rate of {curve.model} at {steps[place]}", phrase=curve.name, is_echo=True)
                breaches.append(replace(breach, chapter=chapter))
    return Result(len(rates), breaches)


def _jumps(steps: Integers, rates: Floats, place: int) -> bool:
    before, after, lately = float(rates[place - 1]), float(rates[place]), slice(max(0, place - 4), place)
    slopes = np.abs(np.diff(rates[lately]) / np.diff(steps[lately]))
    expected = slopes.max(initial=0) * (steps[place] - steps[place - 1])
    return len(slopes) > 0 and abs(after - before) > max(5 * expected, 0.05 * max(abs(before), abs(after)))


def _schedule_resets(curve: Curve) -> list[int]:
    """A trainer state carries on through a resume, and shows none. A schedule that does this often means to."""
    if curve.is_rounded or not np.isfinite(rates := curve.values).all():
        return []
    change = np.diff(rates)
    was_decaying = (change[:-2] < 0) & (change[1:-1] < 0)
    rises, falls_to_rise = (
        change[2:] > 0,
        (rates[3:] < rates[2:-1] / 2) & np.append(change[3:] > 0, False)[: len(change[2:])],
    )
    candidates = np.flatnonzero((was_decaying & rises) | ((change[1:-1] <= 0) & falls_to_rise)) + 3
    places = [place for place in candidates[:100].tolist() if _jumps(curve.steps, rates, place)]
    # A cosine schedule with restarts comes down to about 0 first.
    places = [place for place in places if rates[place - 1] > 0.02 * rates.max()]
    return places if len(places) <= 2 else []


def _restart_places(curve: Curve, facts: Health) -> list[int]:
    """The places in the curve at which a new job's points begin."""
    steps, rollouts, places = curve.steps, curve.rollouts(), set()
    for restart in facts.run.restarts:
        if restart.rollout is not None and (rollouts != NO_ROLLOUT).all():
            places.add(int(np.searchsorted(rollouts, restart.rollout)))
        elif restart.step is not None:
            places.add(int(np.searchsorted(steps, restart.step)))
        elif len(steps) == len(facts.rollouts):  # one step a rollout
            places.update(i for i, rows in enumerate(facts.rollouts) if rows["rollout"][0] == restart.rollout)
    return sorted(place for place in places if 0 < place < len(steps))
