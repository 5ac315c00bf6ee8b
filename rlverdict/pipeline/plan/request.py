"""What a caller asks for, with every location in its normal form."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from rlverdict.store import locations

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Request:
    trial: str
    baselines: tuple[str, ...] = ()
    policy: str | None = None
    out: str | None = None
    root: str | None = None  # if set, nothing that an event or the store names may lie outside it
    keep_baselines: bool = False  # without baselines, use those that the stored verdict was given
    run: str | None = None  # the name or id of one run, if the trial is an MLflow database

    @classmethod
    def of(
        cls,
        trial: Location,
        baseline: Location | Sequence[Location] | None = None,
        policy: Location | None = None,
        out: Location | None = None,
        root: Location | None = None,
        keep_baselines: bool = False,
        run: str | None = None,
    ) -> Request:
        def normal(location: Location | None) -> str | None:
            return None if location is None else locations.normal(location)

        given = [baseline] if isinstance(baseline, str | os.PathLike) else baseline or []
        baselines = tuple(dict.fromkeys(map(locations.normal, given)))
        return cls(locations.normal(trial), baselines, normal(policy), normal(out), normal(root), keep_baselines, run)
