"""A curve's finite points, and their levels against their own noise. Lengths are in steps, however often it logs."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rlverdict.trial.curves import Curve, Flags, Floats, Integers

_LARGEST = 1e100  # so that no square overflows
_MOST_WINDOWS = 2000


@dataclass(frozen=True)
class Series:
    curve: Curve
    steps: Integers
    values: Floats

    @classmethod
    def of(cls, curve: Curve) -> Series:
        steps, values = curve.finite()
        return cls(curve, steps, np.clip(values, -_LARGEST, _LARGEST))

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def name(self) -> str:
        return self.curve.name

    def span(self, start: int = 0, end: int | None = None) -> int:
        """How many steps the points from `start` up to `end` stand for."""
        steps = self.steps[start:end]
        return int(steps[-1] - steps[0]) + self.curve.interval if len(steps) else 0

    def points(self, steps: int, least: int = 3) -> int:
        """How many points cover so many steps."""
        return min(max(math.ceil(steps / self.curve.interval), least), len(self))

    def last(self, steps: int, least: int = 3) -> Floats:
        return self.values[len(self) - self.points(steps, least) :]

    def medians(self, width: int) -> Floats:
        """Of the window of `width` points that starts at each point."""
        windows = sliding_window_view(self.values, width)
        stride = math.ceil(len(windows) / _MOST_WINDOWS)
        # Counted from the end, so that the last window is always one of those taken.
        found: Floats = np.repeat(np.median(windows[::-stride], axis=1), stride)[: len(windows)][::-1]
        return found

    def means(self, width: int) -> Floats:
        sums = np.cumsum(np.append(0.0, self.values))
        found: Floats = (sums[width:] - sums[:-width]) / width
        return found

    @cached_property
    def tenth(self) -> int:
        """The points of a window that is long enough to have a level, and short enough to see it move."""
        return min(max(round(len(self) / 10), 3), len(self))

    @cached_property
    def rise(self) -> float:
        """By how many standard errors the end is above the start."""
        if len(self) < 4:
            return 0.0
        # The first points alone see a rise that is over at once, and the first third one that is slow.
        widths = {1, self.tenth, max(len(self) // 3, 1)}
        end = self.values[-max(len(self) // 3, 2) :]
        return max(
            float(end.mean() - self.values[:width].mean()) / standard_error(noise(self.values), width, len(end))
            for width in widths
        )


def noise(values: Floats) -> float:
    """The standard deviation of a point about the curve's level, from the steps between neighbours."""
    return float(np.sqrt(np.mean(np.diff(values) ** 2) / 2)) if len(values) > 1 else 0.0


def standard_error(deviation: float, first: int, second: int) -> float:
    """Of the difference between two means."""
    return max(deviation * math.sqrt(1 / first + 1 / second), 1e-100)


def final_stretch(holds: Flags) -> int:
    """Where the last unbroken stretch of true values starts; the length, if the last is false."""
    return int(np.flatnonzero(np.append(True, ~holds))[-1])


def onset(holds: Flags) -> int:
    """Where a condition begins to hold more often than not, up to the end."""
    return int(np.argmax(np.cumsum(np.append(0, np.where(holds, -1, 1)))))
