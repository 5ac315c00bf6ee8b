"""The policy's own keys. Each check adds its sections to them."""

from __future__ import annotations

from collections.abc import Collection
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

Role = Literal[
    "reward",
    "reward_part",
    "reward_spread",
    "reward_max",
    "reward_min",
    "advantage_max",
    "advantage_min",
    "flat_groups",
    "mixed_groups",
    "loss",
    "other_loss",
    "preference_loss",
    "preference_margin",
    "preference_accuracy",
    "grad_norm",
    "learning_rate",
    "entropy",
    "kl",
    "sequence_kl",
    "length",
    "max_length",
    "truncation",
    "engine_gap",
    "importance_ratio",
    "clip_fraction",
    "staleness",
    "evaluation",
    "plan",
    "none",
]
LATEST_PASSING, RECENT_PASSING = "@latest-passing", "@recent-passing"


def as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(as_list, json_schema_input_type=Text | list[Text])]
Slack = Annotated[float, Field(ge=0)]
NonNegative = Annotated[int, Field(ge=0, lt=2**62)]
Positive = Annotated[int, Field(ge=1, lt=2**62)]


class Section(BaseModel):
    """A table of the policy."""

    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


S = TypeVar("S", bound=Section)


class Paths(Section):
    """Globs relative to the trial, each in place of the usual location."""

    events: Texts | None = None
    trajectories: Texts | None = None
    rollout: Texts | None = None
    rollout_data: Texts | None = None
    samples: Texts | None = None
    metrics: Texts | None = None

    @field_validator("*")
    @classmethod
    def _stay_inside(cls, globs: list[str] | None) -> list[str] | None:
        for glob in globs or []:
            if glob.startswith("/") or "://" in glob or ".." in glob.split("/"):
                raise ValueError(f"{glob!r} must be relative to the trial, and stay inside it")
        return globs


class Waiver(Section):
    rule: str
    reason: Annotated[str, Field(pattern=r"\S")]
    trial: Text | None = None
    """A glob of the trial's name, or of experiment/name."""
    metric: Text | None = None
    steps: Annotated[list[int], Field(min_length=2, max_length=2)] | None = None
    """First and last step. The whole finding must lie between them."""

    @field_validator("steps")
    @classmethod
    def _ascend(cls, steps: list[int] | None) -> list[int] | None:
        if steps and steps[0] > steps[1]:
            raise ValueError("the first step is after the last")
        return steps


class Policy(Section):
    """What rlverdict demands of a trial."""

    require: Texts = []
    """Checks that may not be skipped."""
    baseline: Texts = []
    """Locations relative to the policy, '@latest-passing' or '@recent-passing'."""
    recent: Annotated[int, Field(ge=1, le=100)] = 5
    """How many trials '@recent-passing' takes."""
    paths: Paths = Field(default_factory=Paths)
    rules: dict[str, Literal["strict", "error", "gap", "warning", "off"]] = {}
    """A rule's severity. Its mild cases go on warning, unless it is 'strict', which makes every finding an error."""
    waivers: list[Waiver] = []

    def section(self, kind: type[S]) -> S:
        return next(value for value in vars(self).values() if isinstance(value, kind))


def follows_earlier_trials(baseline: Collection[str]) -> bool:
    return LATEST_PASSING in baseline or RECENT_PASSING in baseline
