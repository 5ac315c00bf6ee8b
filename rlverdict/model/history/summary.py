"""What a history keeps of one verdict."""

from __future__ import annotations

import msgspec

from rlverdict.model.text import shorten
from rlverdict.model.verdict import Verdict

_WARNINGS = 3


class Sparkline(msgspec.Struct, frozen=True):
    metric: str
    role: str
    points: list[float | None]
    level: float | None
    last_step: int


class Summary(msgspec.Struct, frozen=True):
    name: str
    status: str  # a verdict's, or "running"
    time: float  # in seconds since 1970
    has_own_clock: bool  # else the time is a file's
    headline: str
    warnings: list[str]  # the first few rules
    warning_count: int
    commit: str | None
    curves: list[Sparkline]
    first_warning: str = ""
    what_to_do: str = ""
    so_far: str | None = None  # the status of a running one
    run_name: str = ""  # in a tracker, where `name` is only an id

    @classmethod
    def of(cls, name: str, verdict: Verdict) -> Summary:
        """`name` is its folder's, which may have been renamed since."""
        settings = verdict.identity.settings
        commit = next(
            (str(value) for key, value in settings.items() if key.partition(".")[0] == "commit" and value), None
        )
        return cls(
            name,
            "running" if verdict.live else verdict.status,
            verdict.trial.time,
            verdict.trial.started is not None,
            shorten(verdict.headline, 400),
            list(dict.fromkeys(finding.rule for finding in verdict.warnings))[:_WARNINGS],
            len(verdict.warnings),
            commit,
            [Sparkline(each.metric, each.role, each.points, each.level, each.last_step) for each in verdict.trends],
            shorten(verdict.warnings[0].message, 400) if verdict.warnings else "",
            verdict.what_to_do,
            verdict.status if verdict.live else None,
            "" if verdict.trial.url.endswith(f"/{verdict.trial.name}") else verdict.trial.name,
        )

    def resumed(self) -> Summary:
        headline = f"It has been written to since its verdict, which was {self.status}."
        return msgspec.structs.replace(self, status="running", headline=headline, what_to_do="")
