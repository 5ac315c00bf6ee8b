"""Console rows whose steps were guessed, put at the steps that another source of the same job states."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rlverdict.trainers import names
from rlverdict.trial.curves import Curve, Integers, is_close
from rlverdict.trial.segments import Segment

_COMPARED = 8  # points


def aligned(files: Sequence[list[Segment]]) -> list[list[Segment]]:
    stating = [segment for segments in files for segment in segments if not segment.file.guessed_steps]
    return [
        [_aligned(each, stating) if each.file.guessed_steps and each.training else each for each in segments]
        for segments in files
    ]


def _aligned(segment: Segment, stating: list[Segment]) -> Segment:
    for name in segment.training[:2]:
        guessed = segment.curve(name)
        others = (other.curve(n) for other in stating for n in other.training if names.flat(n) == names.flat(name))
        for other in others:
            if (steps := _true_steps(guessed, other)) is not None:
                return _renumbered(segment, guessed.steps, steps)
    return segment


def _true_steps(guessed: Curve, other: Curve) -> Integers | None:
    """Where the other source has the same first values in a row, its steps; beyond its end, at its interval."""
    first, theirs = guessed.values[:_COMPARED], other.values
    if len(np.unique(first)) < 3:
        return None  # a flat stretch would fit anywhere
    for start in np.flatnonzero(is_close(theirs, first[:1])).tolist():
        shared = min(len(first), len(theirs) - start)
        if shared >= 3 and is_close(theirs[start : start + shared], first[:shared]).all():
            known = other.steps[start : start + len(guessed.steps)]
            return np.concatenate(
                [known, known[-1] + other.interval * np.arange(1, len(guessed.steps) - len(known) + 1)]
            )
    return None


def _renumbered(segment: Segment, old: Integers, new: Integers) -> Segment:
    def moved(steps: Integers) -> Integers:
        return new[np.minimum(np.searchsorted(old, steps), len(old) - 1)]

    parts = {name: [part._replace(steps=moved(part.steps)) for part in each] for name, each in segment.parts.items()}
    return replace(segment, parts=parts)
