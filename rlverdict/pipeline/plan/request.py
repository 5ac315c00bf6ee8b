"""What a caller asks for, with every location in its normal form."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from rlverdict.store import addresses, locations
from rlverdict.store.retry import retrying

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
        baselines = tuple(dict.fromkeys(_of_one_run(url) for url in map(locations.normal, given)))
        url = locations.normal(trial)
        if run and locations.scheme(url) in ("http", "https") and not url.endswith(".db"):
            url = f"mlflow+{url}"
        if addresses.is_a_trackers(url):
            url, run = _of_one_run(url, run), None
        return cls(url, baselines, normal(policy), normal(out), normal(root), keep_baselines, run)


def _of_one_run(url: str, wanted: str | None = None) -> str:
    if not addresses.is_a_trackers(url):
        return url
    from rlverdict.store.trackers.store import address_of

    return retrying(address_of, url, wanted)
