"""Entropy, KL, gradients or losses that run away."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rlverdict.checks.health.series import Series, noise, onset, standard_error
from rlverdict.checks.health.symptoms.sign import Sign, Weight, short
from rlverdict.checks.health.training import Training
from rlverdict.model.phrases import named

_WINDOW = 10  # steps
_SHORTEST_RUN = 6  # points


def entropy_explodes(training: Training) -> Iterator[Sign]:
    """A model that is near 3 nats a token for long is drawing from twenty words at random."""
    entropy = training.main("entropy")
    if not entropy or len(entropy) < _SHORTEST_RUN:
        return
    width = entropy.points(_WINDOW)
    medians = entropy.medians(width)
    peak = int(np.argmax(medians))
    calm, top, end = (
        min(float(entropy.values[0]), float(medians[: peak + 1].min())),
        float(medians[peak]),
        float(medians[-1]),
    )
    if calm <= 0 or top < 5 * calm or top < 2:
        return
    lasts = end >= max(4 * calm, top / 3)
    weight = Weight.HINT if top < 3 else Weight.ERROR if lasts and end >= 3 else Weight.WARNING
    # The take-off is where it leaves its old level, which is long before it is half-way to the top.
    above = entropy.values[: peak + width] > np.sqrt(calm * top)
    start = min(onset(above), peak + width - 1)
    back = None if lasts else max(int(np.flatnonzero(medians > np.sqrt(calm * top))[-1]) + width // 2, start + 1)
    levels = f"from {short(calm)} to {short(top)}"
    message = (
        f"The entropy, {entropy.name}, takes off at step {entropy.steps[start]}, {levels}, and ends at {short(end)}."
    )
    yield Sign("divergence", weight, entropy, start, f"entropy takes off ({levels})", message, back)


def kl_explodes(training: Training) -> Iterator[Sign]:
    per_token = None if training.main("preference_margin") else training.main("kl")  # KTO's is of a whole sequence
    for kl, unit in ((per_token, 1), (training.main("sequence_kl"), 100)):
        if not kl or len(kl) < _SHORTEST_RUN:
            continue
        end = float(np.median(kl.last(_WINDOW)))
        if end < -1:
            start = min(onset(kl.values < -1), len(kl) - 1)
            message = (
                f"The KL to the reference, {kl.name}, turns negative at step {kl.steps[start]} and ends at"
                f" {short(end)}."
                " The policy is earning reward from the penalty."
            )
            yield Sign(
                "divergence", Weight.ERROR if end < -10 else Weight.WARNING, kl, start, "KL turns negative", message
            )
        elif end > unit and end > 5 * abs(kl.values[:3].min()):
            weight = Weight.ERROR if end > 10 * unit else Weight.WARNING if end > 2 * unit else Weight.HINT
            start = min(onset(kl.values > max(unit, end / 10)), len(kl) - 1)
            message = f"The KL to the reference, {kl.name}, runs away from step {kl.steps[start]}, to {short(end)}."
            yield Sign("divergence", weight, kl, start, f"KL runs away to {short(end)}", message)


def gradient_explodes(training: Training) -> Iterator[Sign]:
    gradient = training.main("grad_norm")
    if not gradient or len(gradient) < 2 * _SHORTEST_RUN:
        return
    # A high quantile, as a step whose groups are all flat has next to no gradient.
    usual, end = (
        float(np.quantile(gradient.values[: len(gradient) // 3], 0.75)),
        float(np.median(gradient.last(_WINDOW, 5))),
    )
    if usual <= 0 or end < 10 * usual:
        return
    weight = (
        Weight.ERROR
        if end >= 100 * usual and end >= 10
        else Weight.WARNING
        if end >= 25 * usual and end >= 1
        else Weight.HINT
    )
    start = min(onset(gradient.values > np.sqrt(usual * end)), len(gradient) - 1)
    levels = f"from {short(usual)} to {short(end)}"
    message = f"The gradient norm, {gradient.name}, grows {levels} from step {gradient.steps[start]}, and stays there."
    yield Sign("divergence", weight, gradient, start, f"the gradient explodes ({levels})", message)


def loss_diverges(training: Training) -> Iterator[Sign]:
    """Only a supervised loss means anything by its level: a policy's hovers about 0."""
    loss = training.main("loss")
    is_supervised = not (training.reward or training.main("entropy") or training.main("engine_gap"))
    if not loss or not is_supervised or len(loss) < 2 * _SHORTEST_RUN or loss.values.min() <= 0:
        return
    width = loss.points(_WINDOW)
    medians = loss.medians(width)
    first, best, end = float(loss.values[:3].mean()), float(medians.min()), float(medians[-1])
    start = min(onset(loss.values > (best + end) / 2), len(loss) - 1)
    errors = (end - best) / standard_error(noise(loss.values[: max(start, 3)]), width, width)
    if end < 2 * best or end < first / 2 or best > first or errors < 10:
        return
    levels = f"from {short(best)} to {short(end)}"
    message = f"The loss, {loss.name}, climbs {levels} around step {loss.steps[start]}; it began at {short(first)}."
    yield Sign(
        "divergence",
        Weight.ERROR if end >= first else Weight.WARNING,
        loss,
        start,
        f"the loss climbs {levels}",
        message,
    )


def spikes(training: Training) -> Iterator[Sign]:
    """Clipping absorbs one spike. Several, or one of a million times the usual, are a numerical fault."""
    for series in filter(None, (training.main("loss"), training.main("grad_norm"))):
        sizes = np.abs(series.values)
        usual = float(np.quantile(sizes, 0.8))
        places = np.flatnonzero(sizes > max(1000 * usual, 100))
        if usual > 0 and len(places) and (len(places) >= 3 or sizes.max() > 1e6 * usual):
            yield _spike(series, places.tolist(), usual)
            return


def _spike(series: Series, places: list[int], usual: float) -> Sign:
    message = (
        f"The metric {series.name} spikes to {short(float(np.abs(series.values).max()))}, where"
        f" {short(usual)} is usual:"
        f" at {named('step', series.steps[places].tolist())}."
    )
    return Sign("divergence", Weight.WARNING, series, places[0], f"{series.name} spikes", message, places[-1] + 1)
