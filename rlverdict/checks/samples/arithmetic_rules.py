"""Numbers that cannot be right, whatever the task."""

from __future__ import annotations

import math
from typing import Any

from rlverdict.checks.samples import quoting
from rlverdict.checks.samples.facts import Audit
from rlverdict.model.phrases import counted, listed
from rlverdict.rules.rule import NOTHING_TO_JUDGE, Breach, Result, Rule
from rlverdict.trial.lazy import pl
from rlverdict.trial.samples import sample_name

_PLACES = {"on_padding": "padding", "on_prompt": "the prompt", "on_tools": "text that the engine did not generate"}


@Rule(
    "samples.nonfinite",
    "error",
    detects=(
        "A trained sample's reward, advantage or log-probability is NaN or infinite. A reward function that returns"
        " None for another task's samples is not."
    ),
    matters="One such value spoils its whole group, or the whole step, even where the logged mean skips it.",
    causes="A division by zero in a reward function, a group without variance, or an overflow in the engine.",
    action="Run the reward function on the quoted sample.",
    explains=("collapse",),
)
def nonfinite(facts: Audit) -> Result:
    if not facts.total("nonfinite"):
        return Result(facts.total("scored"))
    steps = facts.steps.filter(pl.col("nonfinite") > 0)
    rows = quoting.showing(facts, steps, "nonfinite").sort(pl.col("reward").is_finite(), maintain_order=True)
    return Result(
        facts.total("scored"), [_of_samples(facts, steps, rows, "nonfinite", _not_finite(rows.row(0, named=True)))]
    )


def _not_finite(row: dict[str, Any]) -> str:
    for name, noun in (("reward", "a reward"), ("advantage", "an advantage")):
        if row[name] is not None and not math.isfinite(row[name]):
            return f"has {noun} of {'NaN' if math.isnan(row[name]) else row[name]}"
    if count := row["nonfinite_logprobs"]:
        return f"has a log-probability that is not finite at {counted(count, 'trained token')}"
    return "has an infinite part in its reward"


@Rule(
    "samples.length-mismatch",
    "error",
    detects="A sample's mask, log-probabilities and advantages do not all have one length.",
    matters="Values are matched with the wrong tokens, or the trainer pads or cuts them in silence.",
    causes="A tool's tokens, or an end token, were appended to one column and not to another.",
    action="Follow the sample through the code that joins its turns.",
    explains=("collapse", "engine gap"),
)
def length_mismatch(facts: Audit) -> Result:
    if not facts.total("is_uneven"):
        return Result(facts.total("has_columns"))
    steps = facts.steps.filter(pl.col("is_uneven") > 0)
    rows = quoting.showing(facts, steps, "is_uneven")
    what = f"has columns of unequal length: {rows['uneven'][0]}"
    return Result(facts.total("has_columns"), [_of_samples(facts, steps, rows, "is_uneven", what)])


@Rule(
    "samples.loss-mask",
    "error",
    detects=(
        "The loss covers padding, the prompt, or a run of tokens that the engine scored exactly 0 and that surprise"
        " the trainer, as a tool's output does."
    ),
    matters="The model is trained on text that it did not write, with ratios that mean nothing.",
    causes="The mask is built before padding or templating, or a tool's reply is appended with a mask of 1.",
    action="Print the sample's tokens beside its mask, at the edges of its turns.",
    explains=("collapse", "engine gap"),
)
def loss_mask(facts: Audit) -> Result:
    if not facts.total("misplaced_loss"):
        return Result(facts.total("has_columns"))
    steps = facts.steps.filter(pl.col("misplaced_loss") > 0)
    rows = quoting.showing(facts, steps, "misplaced_loss")
    places = [f"{counted(rows[name][0], 'token')} of {place}" for name, place in _PLACES.items() if rows[name][0]]
    what = f"has loss on {listed(places)}" + ", such as a tool's output" * bool(rows["on_tools"][0])
    return Result(facts.total("has_columns"), [_of_samples(facts, steps, rows, "misplaced_loss", what)])


def _of_samples(facts: Audit, steps: pl.DataFrame, rows: pl.DataFrame, mark: str, what: str) -> Breach:
    count = int(steps[mark].sum())
    message = f"{quoting.when(steps[:1])}, sample {rows.select(sample_name()).item(0, 0)} {what}."
    if count > 1:
        message += f" The rule is broken by {counted(count, 'sample')}, at {counted(len(steps), 'step')}."
    return quoting.breach(facts, message, steps, rows, count)


@Rule(
    "samples.advantage-mismatch",
    "error",
    detects=(
        "Within a group, a sample that is better by every reward function has the lower advantage: in a fifth of such"
        " pairs, or at all in a run that is otherwise exact. Advantages that vary by token are not judged."
    ),
    matters="The gradient favours the wrong answers.",
    causes="Samples were reordered or filtered after their rewards were computed, or grouped by the wrong key.",
    action="Follow the quoted samples' order from generation to the loss.",
    explains=("collapse",),
)
def advantage_mismatch(facts: Audit) -> Result:
    if not facts.total("pairs"):
        return NOTHING_TO_JUDGE
    steps = _contradicting(facts.steps.filter(pl.col("pairs") > 0))
    if steps.is_empty():
        return Result(facts.total("pairs") // 2)
    wrong, pairs = (int(steps[mark].sum()) // 2 for mark in ("contradicted", "pairs"))
    message = (
        f"{quoting.when(steps)}, advantages contradict the rewards of their own group:"
        f" in {wrong:,} of {counted(pairs, 'pair')}, the better answer has the lower advantage."
    )
    rows = _plainest_pair_first(quoting.showing(facts, steps, "contradicted"))
    return Result(facts.total("pairs") // 2, [quoting.breach(facts, message, steps, rows, wrong)])


def _plainest_pair_first(rows: pl.DataFrame) -> pl.DataFrame:
    group = rows.filter(group=rows["group"][0]).head(64).select("score", "advantage").with_row_index()
    pairs = group.join(group, how="cross", maintain_order="left_right").filter(pl.col("score") > pl.col("score_right"))
    worst = pairs.sort(pl.col("advantage") - pl.col("advantage_right"), maintain_order=True).head(1)
    pair = [*worst["index"], *worst["index_right"]]
    return rows[[*pair, *(place for place in range(len(rows)) if place not in pair)]]


def _contradicting(steps: pl.DataFrame) -> pl.DataFrame:
    """A term that the dump lacks, such as a KL penalty, overturns a few close pairs at many steps."""
    is_wrong = pl.col("contradicted") > 0
    wrong = steps.filter(is_wrong)
    exact = steps.filter(pl.col("inexact") == 0)
    if len(exact) >= 0.8 * len(steps) and exact["pairs"].sum() >= 200:
        return wrong
    # The excess over a fifth is largest from the step at which the fault begins.
    excess = (pl.col("contradicted") - pl.col("pairs") / 5).cum_sum(reverse=True)
    since = steps.filter(pl.int_range(pl.len()) >= excess.arg_max())
    is_clear = since["contradicted"].sum() >= max(since["pairs"].sum() / 5, 40)
    if not is_clear:
        return wrong.filter(pl.col("contradicted") >= pl.max_horizontal(pl.col("pairs") / 3, 40))
    # Its first steps can be under that share by chance.
    last_exact = exact.filter(pl.col("step") < since["step"][0])["step"]
    was_exact = len(last_exact) and len(last_exact) >= 0.8 * len(steps.filter(pl.col("step") < since["step"][0]))
    return wrong.filter(pl.col("step") > last_exact[-1] if was_exact else pl.col("step") >= since["step"][0])
