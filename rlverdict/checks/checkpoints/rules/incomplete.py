from __future__ import annotations

from rlverdict.checks.checkpoints.facts import Saved
from rlverdict.model.citation import Citation
from rlverdict.model.finding import Finding
from rlverdict.rules.rule import Findings, Rule


@Rule(
    "checkpoints.incomplete",
    "error",
    detects=(
        "The last save or a final model lacks a shard, a rank, bytes, a layer or a tensor that it promises; has empty"
        " tensors; or has a wrapper's prefix on its names. In an older save it only warns."
    ),
    matters="It does not load; or it does, with some weights left at random.",
    causes="A job that ended while it saved, a full disk, a cut upload, or a model that was not gathered or unwrapped.",
    action="Upload or export it again, or go back to the last good checkpoint.",
)
def incomplete(facts: Saved) -> Findings:
    for save, found in facts.lacks.items():
        is_product = save in facts.saves.products
        if not (is_product and facts.run.is_live):
            message = f"{'The checkpoint ' * bool(save.path)}{save.name} is not whole: {found.what}."
            yield Finding.of(message, [Citation(path=found.path)], step=save.step, only_warns=not is_product)
    return len(facts.saves.all)
