"""The trainer's own weights over time: whether they move, and whether a resume brings them back."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

from rlverdict.checks.weights.facts import Checksums
from rlverdict.model.phrases import listed, span
from rlverdict.rules.rule import Breach, Result, Rule
from rlverdict.trial.checksums import Weights
from rlverdict.trial.events import NONZERO, Advantages, Checksum, State
from rlverdict.trial.resumes import Resume

_NEVER = 3  # rollouts with the same weights, if those are all
_FOR_GOOD = 5  # at the end of a run, and at least a quarter of it


@Rule(
    "weights.frozen",
    "error",
    detects=(
        "The trainer's weights are the same after every rollout; or they stop changing for the last quarter of the"
        " run, and five rollouts at least, though samples have advantages."
    ),
    matters="Nothing is being learned, while rewards and losses go on being logged.",
    causes=(
        "A learning rate of 0; an optimizer that holds copies of the parameters; or updates too small for bfloat16"
        " weights without a float32 copy."
    ),
    action="Compare one parameter before and after `optimizer.step()`.",
    live="once it lasts",
)
def frozen(checksums: Checksums) -> Result:
    breaches, examined = [], 0
    for model in checksums.models:
        numbers = [number for number, ranks in model.parameters.items() if all(ranks.values())]
        if len(numbers) < _NEVER:
            continue
        examined += len(numbers)
        same = _last_with_equal_weights(model, numbers)
        if len(same) == len(numbers):
            message, first = f"The weights are the same after each of {span('rollout', same[0], same[-1])}.", same[0]
        elif sum(_had_to_learn(model, number) for number in same[1:]) >= max(_FOR_GOOD, len(numbers) / 4):
            message, first = f"The weights do not change in {span('rollout', same[1], same[-1])}, the last.", same[1]
        else:
            continue
        cited = [checksums.run.cite(model.log.rollouts[number].of(Checksum)[-1]) for number in (same[0], same[-1])]
        breaches.append(
            Breach(
                message,
                cited,
                step=first,
                last_step=same[-1],
                rollout=first,
                count=len(same) - 1,
                model=model.log.model,
            )
        )
    return Result(examined, breaches)


def _last_with_equal_weights(model: Weights, numbers: list[int]) -> list[int]:
    last = model.parameters[numbers[-1]]
    return sorted(takewhile(lambda number: model.parameters[number] == last, reversed(numbers)))


def _had_to_learn(model: Weights, number: int) -> bool:
    return any(flag & NONZERO for event in model.log.rollouts[number].of(Advantages) for flag in event.flags)


@Rule(
    "weights.resume-mismatch",
    "error",
    detects="A resumed job starts with other weights, or another optimizer state, than the run had at that point.",
    matters="The job trains another model than its step count says, or starts Adam's moments from nothing.",
    causes=(
        "The checkpoint lacks the optimizer, was loaded into a copy, was saved in lower precision, or is of another"
        " step."
    ),
    action="Compare the cited events to see which tensors differ, and read the job's log where it loads.",
    tuning="Waive it where the optimizer is reset on purpose.",
)
def resume_mismatch(checksums: Checksums) -> Result:
    compared = [resume for resume in checksums.resumes if resume.saved]
    return Result(len(compared), [breach for resume in compared for breach in _not_restored(checksums, resume)])


def _not_restored(checksums: Checksums, resume: Resume) -> Iterator[Breach]:
    wrong: dict[str, list[tuple[State, Checksum | State]]] = {}
    for state in resume.restored:
        saved = [each for each in resume.saved if each.source.rank == state.source.rank]
        for part, name in (("weights", "weights"), ("optimizer", "optimizer state")):
            if saved and all(getattr(each, part) != getattr(state, part) for each in saved):
                wrong.setdefault(name, []).append((state, saved[-1]))
    if not wrong:
        return
    start, pairs = resume.start, [pair for pairs in wrong.values() for pair in pairs]
    point = (
        f"after rollout {(start.rollout or 0) - 1}" if start.step is None else f"at the checkpoint of step {start.step}"
    )
    message = (
        f"The job that resumes at rollout {start.rollout} did not restore the"
        f" {listed(sorted(wrong, reverse=True))} that the run had {point}."
    )
    same = [
        each for state, _ in wrong.get("weights", [])[:1] for each in resume.earlier if each.weights == state.weights
    ]
    yield Breach(
        message + (f" Its weights are those after rollout {same[-1].rollout}." if same else ""),
        [checksums.run.cite(event) for pair in pairs for event in pair],
        step=start.rollout,
        rollout=start.rollout,
        cells={state.source.cell or 0 for state, _ in pairs},
        model=start.source.model,
    )
