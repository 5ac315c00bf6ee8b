"""The policy's keys and defaults. Reading the file is in plan/policy_file.py."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

CheckName = Literal["versions", "witness", "weights", "metrics", "health", "samples"]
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
    "staleness",
    "evaluation",
    "plan",
    "none",
]
LATEST_PASSING, RECENT_PASSING = "@latest-passing", "@recent-passing"


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1)]
Texts = Annotated[list[Text], BeforeValidator(_as_list, json_schema_input_type=Text | list[Text])]
Slack = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0, lt=2**62)]
Positive = Annotated[int, Field(ge=1, lt=2**62)]


class _Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )


class Paths(_Section):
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


class Tolerance(_Section):
    rtol: Slack | None = None
    atol: Slack | None = None


class Bounds(_Section):
    min: float | None = None
    max: float | None = None
    over: Literal["every", "any", "last", "median"] = "every"
    """Which of the metric's values must be within the bounds."""

    @model_validator(mode="after")
    def _can_hold(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


class Metrics(_Section):
    mode: Literal["step", "window", "band"] = "step"
    """Compare each step, the means of the last `window` steps, or against the baselines' own noise."""
    window: Positive = 20
    rtol: Slack = 0.01
    atol: Slack = 1e-8
    false_alarm_rate: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """In band mode, the chance that a healthy trial fails, over all metrics and steps."""
    include: Texts | None = None
    """Globs of the metrics to compare. Unset: train/* in event logs, else all but system metrics."""
    exclude: Texts = []
    required: Texts | None = None
    """Metrics that the trial must have. Unset: train/loss and train/grad_norm, when logs are compared."""
    rename: dict[str, Text] = {}
    """Old name to new, applied to trial and baselines before anything else."""
    roles: dict[str, Role] = {}
    """By glob, what a metric measures, where its name misleads; the first match wins. 'none' takes a role away."""
    tolerance: dict[str, Tolerance] = {}
    """By glob; the first match wins."""
    bounds: dict[str, Bounds] = {}
    """By glob; every match applies."""


class Witness(_Section):
    zero_advantage: Literal["absent", "either"] = "absent"
    """'either' where a KL or entropy term gives zero-advantage samples a gradient."""
    masked_samples: bool = False
    """True where the trainer masks whole samples: a loss on every cell then only warns."""


class Weights(_Section):
    match_baseline: bool = False
    """Demand that the engines' weights equal the baseline's, bit for bit, at every sync."""


class Versions(_Section):
    max_span: Count | None = None
    max_staleness: Count | None = None
    default_version: Count | None = None
    tokenizer: Text | None = None
    """A tokenizer.json or its folder, relative to the policy, or a name on the Hugging Face Hub."""
    frozen_after: Annotated[int, Field(ge=2)] = 5


class Health(_Section):
    planned_steps: Count | None = None
    """The number of the last step."""
    no_signal_after: Positive = 20
    gap_limits: dict[str, float] = {}
    """Metric to limit; adds to, or overrides, the built-in ones."""


class Samples(_Section):
    quote: bool = True
    """False keeps all sample text out of every output, and out of the cache."""
    max_gap: Annotated[float, Field(gt=0)] = 0.1
    """The limit on the mean absolute difference between the trainer's and the engine's log-probabilities."""


class Expected(_Section):
    kind: Literal["crash", "healing"]
    cell: Count | None = None
    rollout: Count | None = None


class Recovery(_Section):
    min_healings: Count = 0
    """How many times a cell must have been healed, for a test of fault tolerance."""
    sequence: list[Expected] | None = None
    """Exactly the crashes and healings that the log must show, in order."""


class Waiver(_Section):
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


class Policy(_Section):
    """What rlverdict demands of a trial."""

    require: Annotated[
        list[CheckName], BeforeValidator(_as_list, json_schema_input_type=CheckName | list[CheckName])
    ] = []
    """Checks that may not be skipped."""
    baseline: Texts = []
    """Locations relative to the policy, '@latest-passing' or '@recent-passing'."""
    recent: Annotated[int, Field(ge=1, le=100)] = 5
    """How many trials '@recent-passing' takes."""
    paths: Paths = Field(default_factory=Paths)
    metrics: Metrics = Field(default_factory=Metrics)
    witness: Witness = Field(default_factory=Witness)
    weights: Weights = Field(default_factory=Weights)
    versions: Versions = Field(default_factory=Versions)
    health: Health = Field(default_factory=Health)
    samples: Samples = Field(default_factory=Samples)
    recovery: Recovery = Field(default_factory=Recovery)
    rules: dict[str, Literal["error", "gap", "warning", "off"]] = {}
    waivers: list[Waiver] = []

    @property
    def follows_earlier_trials(self) -> bool:
        return LATEST_PASSING in self.baseline or RECENT_PASSING in self.baseline
