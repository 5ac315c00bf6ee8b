"""Compute that bought nothing, in a run that has no fault."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rlverdict.checks.health import scales
from rlverdict.checks.health.groups import flat_shares
from rlverdict.checks.health.series import Series
from rlverdict.checks.health.shift import gain, means, noise
from rlverdict.checks.health.symptom import short
from rlverdict.checks.health.training import Training
from rlverdict.model.verdict import Advice


def advice(training: Training) -> Iterator[Advice]:
    if (reward := training.reward) and reward.span() >= training.patience and len(reward) >= 3 * scales.FEWEST:
        yield from (*_groups(training, reward), *_plateau(training, reward), *_best(training), *_entropy(training))


def _cost(training: Training, share: float) -> str:
    runtimes = [curve.values[-1] for curve in training.run.curves if curve.name.endswith("train_runtime")]
    clocks = [file.ended - file.began for file in training.run.metric_files if file.began and file.ended]
    hours = share * max([*runtimes, *clocks, 0]) / 3600
    return f"{share:.0%} of the run" + (f", about {hours:.1f} hours" if scales.HORIZON <= hours < np.inf else "")


def _groups(training: Training, reward: Series) -> Iterator[Advice]:
    if not (flat := flat_shares(training)) or (share := float(flat.values.mean())) < scales.HALF:
        return
    start = f"All samples of a group scored the same, and so taught nothing, in {_cost(training, share)}."
    is_a_share = reward.values.min() >= 0 and reward.values.max() <= 1
    if training.is_solved or (is_a_share and reward.values.mean() > 1 - scales.MUCH):
        yield Advice(topic="groups-too-easy", message=f"{start} They are all right: drop the easy prompts.")
    elif is_a_share and reward.values.mean() < scales.MUCH:
        yield Advice(topic="groups-too-hard", message=f"{start} They are all wrong: add prompts that are less hard.")
    else:
        yield Advice(topic="groups-without-spread", message=f"{start} Filter such prompts, or sample larger groups.")


def _plateau(training: Training, reward: Series) -> Iterator[Advice]:
    width = max(round(scales.HORIZON**2 * len(reward)), scales.FEWEST)
    level = float(reward.values[len(reward) // 2 :].mean())
    reached = means(reward.values, width) >= level - (1 - scales.NEARLY_ALL) * training.reward_gain
    place = min(int(np.argmax(reached)) + width, len(reward) - 1)
    step, share = int(reward.steps[place]), reward.span(place) / reward.span()
    still_gains = any(gain(score.since(step)) for score in (reward, *training.all("evaluation")))
    if training.reward_gain and share >= scales.HALF and reward.span(place) >= scales.LONG and not still_gains:
        message = (
            f"The reward has gained nothing since step {step}, at {short(level)}. That is {_cost(training, share)}."
        )
        yield Advice(topic="no-gain", message=message)


def _best(training: Training) -> Iterator[Advice]:
    if (score := training.main("evaluation")) and len(score) > scales.FEWEST:
        best = int(np.argmax(score.values))
        if score.values[best] - score.values[-1] > scales.DOUBLE * noise(score.values):
            message = (
                f"By {score.name}, the best checkpoint is that of step {score.steps[best]}:"
                f" {short(score.values[best])}, against {short(score.values[-1])} at the end."
            )
            yield Advice(topic="best-checkpoint", message=message)


def _entropy(training: Training) -> Iterator[Advice]:
    if not (entropy := training.main("entropy")) or training.is_solved or entropy.span() < scales.LONG:
        return
    late = slice(-max(round(scales.MUCH * len(entropy)), scales.FEWEST), None)
    if not gain(-entropy.values[late]):
        return
    slope, now = np.polyfit(entropy.steps[late] - entropy.steps[-1], entropy.values[late], 1)
    if slope < 0 < now and (left := -now / slope) < scales.MUCH * entropy.span():
        message = f"The entropy is down to {short(now)}. At this pace it runs out in {left:,.0f} more steps."
        yield Advice(topic="entropy-runs-out", message=message)
