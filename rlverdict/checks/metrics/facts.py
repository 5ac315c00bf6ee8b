"""Which metrics are compared, and how each comparison came out."""

from __future__ import annotations

from dataclasses import dataclass, field

from rlverdict.checks.metrics import band
from rlverdict.checks.metrics.comparison import Comparison, Slack, by_means, by_step, joined, last_window
from rlverdict.checks.metrics.holes import Hole, holes
from rlverdict.checks.rule import Subject
from rlverdict.evidence import names
from rlverdict.evidence.curves import Curve, Key
from rlverdict.evidence.run import Run
from rlverdict.policy import Metrics


@dataclass
class Pair:
    """A compared metric of the baselines, with the trial's if it has one."""

    trial: Curve | None
    baselines: list[tuple[Run, Curve]]
    slack: Slack
    comparison: Comparison | None = None

    @property
    def name(self) -> str:
        return self.baselines[0][1].name


@dataclass
class Compared:
    subject: Subject
    holes: list[Hole]
    pairs: dict[Key, Pair] = field(default_factory=dict)
    too_short: list[str] = field(default_factory=list)  # for band mode

    @property
    def trial(self) -> Run:
        return self.subject.trial

    @property
    def policy(self) -> Metrics:
        return self.subject.policy.metrics

    @property
    def usable_baselines(self) -> list[Run]:
        return [run for run in self.subject.baselines if run.curves.by_key]

    @property
    def points(self) -> int:
        return sum(pair.comparison.points for pair in self.pairs.values() if pair.comparison)

    @property
    def vital_globs(self) -> tuple[str, ...]:
        """The metrics in which a non-finite value is an error even without a baseline."""
        return (*names.LOSSES, *names.GRADIENT_NORMS, *names.GAP_LIMITS, *self.subject.policy.health.gap_limits)

    def is_compared(self, name: str) -> bool:
        runs, policy = [self.trial, *self.subject.baselines], self.policy
        if not self.subject.baselines or names.matches(name, policy.exclude):
            return False
        if policy.include is not None:
            return names.matches(name, policy.include)
        if any(run.curves.from_events for run in runs):
            return names.matches(name, ["train/*"])
        return not names.is_system(name)


def prepare(subject: Subject) -> Compared:
    facts = Compared(subject, [hole for run in (subject.trial, *subject.baselines) for hole in holes(run)])
    own, policy = subject.trial.curves, facts.policy
    set_aside = {key for run in (subject.trial, *subject.baselines) for key in run.curves.ambiguous}
    for run in subject.baselines:
        for key, curve in run.curves.by_key.items():
            if key not in set_aside and facts.is_compared(curve.name):
                new = Pair(own.by_key.get(key), [], Slack.of(curve.name, policy))
                facts.pairs.setdefault(key, new).baselines.append((run, curve))
    shared = [(pair, pair.trial) for pair in facts.pairs.values() if pair.trial]
    for pair, trial in shared:
        table = joined(trial, [curve for _, curve in pair.baselines], in_all=policy.mode == "band")
        if policy.mode == "band" and (len(pair.baselines) < band.MIN_BASELINES or len(table) < band.MIN_POINTS):
            facts.too_short.append(pair.name)
        elif policy.mode == "band":
            pair.comparison = band.by_band(table, pair.slack, policy.false_alarm_rate / len(shared))
        elif len(table) and policy.mode == "window":
            pair.comparison = by_means(last_window(table, policy.window), pair.slack)
        elif len(table):
            pair.comparison = by_step(table, pair.slack)
    return facts
