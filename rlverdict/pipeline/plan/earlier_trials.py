"""The trials that ran before one, from which a policy may take its baselines."""

from __future__ import annotations

from rlverdict.model.text import natural
from rlverdict.pipeline.plan.stored import stored_verdict, verdict_url
from rlverdict.store import locations
from rlverdict.store.view import View


def order(trial: str, time: float | None) -> tuple[float, list[tuple[int, str]]]:
    return time or 0.0, natural(trial)


def earlier_passing(trial: str, home: str, time: float | None, view: View) -> list[str]:
    """The passing trials of the experiment that ran before this one, the newest first. `home` holds its outputs.

    Only earlier ones, so that two trials cannot vouch for each other and a new trial leaves the
    verdicts of the earlier ones current.
    """
    experiment, beside = locations.parent(trial), locations.parent(home) or "/"
    siblings = {locations.join(experiment, name): name for name in view.folders(experiment)} if experiment else {}
    verdicts = (
        (url, stored_verdict(verdict_url(locations.join(beside, name)), view)) for url, name in siblings.items()
    )
    passing = [
        (order(url, verdict.trial.time), url)
        for url, verdict in verdicts
        if url != trial and verdict and verdict.status == "pass"
    ]
    own = order(trial, time)
    return [url for _, url in sorted((each for each in passing if each[0] < own), reverse=True)]
