"""Which prompts were trained on, and when."""

from __future__ import annotations

from dataclasses import replace

from rlverdict.checks.samples import quoting
from rlverdict.checks.samples.facts import Audit
from rlverdict.model.phrases import counted
from rlverdict.model.verdict import Citation
from rlverdict.rules.rule import NOTHING_TO_JUDGE, Result, Rule
from rlverdict.trial.lazy import pl

_FEWEST_PROMPTS = 8  # with fewer, the text is a template and the problem lies elsewhere, as in an image
_STEPS_COMPARED = 3


@Rule(
    "samples.evaluation-leak",
    "warning",
    detects="A prompt of the evaluation is trained on too.",
    matters="The evaluation score then measures memory.",
    causes="The splits overlap, or the training file is also given as the validation file.",
    action="Remove those prompts from the training data, and evaluate again.",
)
def evaluation_leak(facts: Audit) -> Result:
    if not facts.has_samples:
        return NOTHING_TO_JUDGE
    trained, evaluated = (
        _trained(facts),
        facts.sums.prompts.filter("eval").unique("prompt", keep="first", maintain_order=True),
    )
    if trained["prompt"].n_unique() < _FEWEST_PROMPTS:
        return NOTHING_TO_JUDGE
    leaked = trained.join(evaluated, on="prompt", how="semi", maintain_order="left")
    if leaked.is_empty():
        return Result(len(evaluated))
    count, prompts = leaked["prompt"].n_unique(), leaked["prompt"].implode()
    rows = facts.at(leaked["step"][0]).filter(pl.col("prompt").is_in(prompts), pl.col("prompt").is_first_distinct())
    message = (
        f"The training data holds {count:,} of the {counted(len(evaluated), 'evaluation prompt')},"
        f" first at step {leaked['step'][0]}."
    )
    breach = quoting.breach(facts, message, leaked, rows, count)
    is_copy = pl.col("prompt") == pl.lit(rows["prompt"][0], pl.UInt64)
    copy = facts.run.samples.at([evaluated.filter(is_copy)["step"][0]]).filter("eval", is_copy)
    cited = [*breach.evidence[:1], Citation(path=copy["path"][0], line=copy["line"][0]), *breach.evidence[1:]]
    return Result(len(evaluated), [replace(breach, evidence=cited)])


@Rule(
    "samples.prompts-replayed",
    "warning",
    detects=(
        "After a restart, most prompts have been trained on before, though they were new until then."
        " For `rollout_data`, `health.data-replayed` reports this."
    ),
    matters="The run repeats part of its data and, for a fixed number of steps, never reaches the rest.",
    causes="The data loader's position or shuffle seed is not in the checkpoint.",
    action="Save and restore the loader's state. It is harmless if an epoch happened to end just there.",
)
def prompts_replayed(facts: Audit) -> Result:
    if not facts.has_samples or not facts.restarts or facts.run.paths("rollout_data"):
        return NOTHING_TO_JUDGE
    prompts = _trained(facts).with_columns(is_old=~pl.col("prompt").is_first_distinct())
    steps = prompts.group_by("step").agg(old=pl.col("is_old").sum(), prompts=pl.len()).sort("step")
    breaches = []
    for restart in facts.restarts:
        before = steps.filter(pl.col("step") < restart.place).tail(_STEPS_COMPARED)
        after = steps.filter(pl.col("step") >= restart.place).head(min(len(before), _STEPS_COMPARED))
        old, total = int(after["old"].sum()), int(after["prompts"].sum())
        were_new = before["old"].sum() <= 0.1 * int(before["prompts"].sum())
        if were_new and old >= max(0.75 * total, 3):
            again = prompts.filter("is_old", step=after["step"][0])["prompt"].implode()
            rows = facts.at(after["step"][0]).filter(
                pl.col("prompt").is_in(again), pl.col("prompt").is_first_distinct()
            )
            message = (
                f"After the restart at step {restart.place}, {old:,} of the first {counted(total, 'prompt')}"
                " were trained on before."
            )
            breaches += [quoting.breach(facts, message, after, rows, old)] if len(rows) else []
    return Result(len(facts.restarts), breaches)


@Rule(
    "samples.prompts-skipped",
    "warning",
    detects=(
        "A resume undid some steps, and their prompts are never trained on again, though the job goes on to new ones."
        " This shows only where each job keeps its own dump."
    ),
    matters="That part of the data is missing from the final model.",
    causes="The loader's position is saved apart from the weights, or later.",
    action="Save the loader's state in the checkpoint itself.",
)
def prompts_skipped(facts: Audit) -> Result:
    store = facts.run.samples
    if not facts.has_samples or not store.superseded:
        return NOTHING_TO_JUDGE
    trained, breaches = _trained(facts), []
    for restart in store.restarts:
        undone = {batch for batch in store.superseded if batch.step == restart.place and not batch.eval}
        lost = store.read(undone).filter(pl.col("prompt").is_first_distinct(), pl.col("prompt").is_not_null())
        never = lost.join(trained, on="prompt", how="anti", maintain_order="left")
        before, since = trained.filter(pl.col("step") < restart.place), trained.filter(step=restart.place)
        # A rerun from the start may have other data, and a loader that starts again has its own rule.
        goes_on = len(before) and len(since.join(before, on="prompt", how="anti")) > len(since) / 2
        if goes_on and len(never) > max(len(lost) / 2, 1):
            message = (
                f"The restart at step {restart.place} skipped data: of the {counted(len(lost), 'prompt')} that the"
                f" earlier job had at that step, {len(never):,} are never trained on."
            )
            breaches.append(quoting.breach(facts, message, never, never, len(never)))
    return Result(len(store.restarts), breaches)


def _trained(facts: Audit) -> pl.DataFrame:
    return facts.sums.prompts.filter(~pl.col("eval"))
