"""TRL's GRPO on SmolLM2-135M-Instruct, with the time that is spent in `attach`'s code: python recorder_trl.py OUT

Steps differ in length by more than the recorder adds, so its entry points are timed, less what they wrap.
"""

import statistics
import sys
import time
from collections import Counter
from functools import wraps

from datasets import Dataset
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from rlverdict.record import attach, job, trl, witness

STEPS = 6
spent = Counter()  # by whose code is running
owners = ["trainer"]
since = time.perf_counter()


def charge():
    global since
    now = time.perf_counter()
    spent[owners[-1]] += now - since
    since = now


def charged_to(owner, function):
    @wraps(function)
    def timed(*arguments, **options):
        charge()
        owners.append(owner)
        try:
            return function(*arguments, **options)
        finally:
            charge()
            owners.pop()

    return timed


class Steps(TrainerCallback):
    def __init__(self):
        self.totals = []

    def on_step_begin(self, *_, **__):
        charge()
        self.totals.append(spent.copy())


def main(out):
    wrap = trl._wrap
    trl._wrap = lambda owner, name, around: wrap(
        owner, name, lambda method, *a, **k: charged_to("recorder", around)(charged_to("trainer", method), *a, **k)
    )
    entries = {
        trl._Attachment: trl._CALLBACKS,
        job.JobRecorder: ("before_step", "after_step"),
        witness.Witness: ("hook", "marks"),
    }
    for kind, names in entries.items():
        for name in names:
            setattr(kind, name, charged_to("recorder", getattr(kind, name)))
    prompts = [{"prompt": [{"role": "user", "content": f"What is {n} times 7?"}]} for n in range(100)]
    config = GRPOConfig(
        out,
        max_steps=STEPS + 1,
        per_device_train_batch_size=8,
        num_generations=4,
        max_completion_length=64,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        bf16=False,
    )
    trainer = GRPOTrainer(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        lambda completions, **_: [len(set(each[0]["content"])) / 40 for each in completions],
        config,
        Dataset.from_list(prompts),
        callbacks=[steps := Steps()],
    )
    attach(trainer)
    trainer.train()
    each = [after - before for before, after in zip(steps.totals, steps.totals[1:], strict=False)]
    base, more = (statistics.median(step[owner] for step in each) for owner in ("trainer", "recorder"))
    print(f"135M parameters: a step takes {base:.1f} s, and the recorder adds {1000 * more:.0f} ms ({more / base:.1%})")


if __name__ == "__main__":
    main(sys.argv[1])
