"""Real TRL GRPO on a toy task, healthy or with a fault: python grpo.py OUT NAME...

Each NAME is trained in a fork, so that TRL is imported once, into OUT/NAME with its console in train.log.
"""

import multiprocessing
import os
import random
import sys
from pathlib import Path

from peft import LoraConfig

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", TOKENIZERS_PARALLELISM="false")

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast, TrainerCallback, set_seed
from trl import GRPOConfig, GRPOTrainer

STEPS, FAULT_AT, SAVE_EVERY = 50, 16, 10
WORDS = ["<pad>", "<end>", "say", "apple", "river", "stone", "cloud", "green", "horse", "music", "table", "yes"]
WORDS += [str(digit) for digit in range(10)]


class Killed(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        if state.global_step == state.max_steps // 2:
            raise InterruptedError("the node is going down")


def toy():
    set_seed(0)
    words = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, unk_token="<pad>"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>", eos_token="<end>")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = LlamaForCausalLM(
        LlamaConfig(vocab_size=len(WORDS), pad_token_id=0, eos_token_id=1, bos_token_id=None, **sizes)
    )
    numbers = random.Random(0).sample(range(1000), 400)
    prompts = Dataset.from_list([{"prompt": "say " + " ".join(f"{n:03}")} for n in numbers])
    return model, tokenizer, prompts


def trainer(out, name, is_resumed=False):
    def correct(completions, trainer_state, **_):
        is_dead = name in ("one-reward-dies", "dead") and trainer_state.global_step + 1 >= FAULT_AT
        return [0.0 if is_dead else text.split().count("yes") / 8 for text in completions]

    def varied(completions, trainer_state, **_):
        is_dead = name == "dead" and trainer_state.global_step + 1 >= FAULT_AT
        return [0.0 if is_dead else len(set(text.split())) / 40 for text in completions]

    def other_task(completions, **_):
        return [None] * len(completions)

    def finished(completions, **_):
        return [float(len(text.split()) > 1 and "yes" in text) for text in completions]

    functions = {"returns-none": [other_task], "cap-of-one": [finished]}.get(name, [correct, varied, other_task])
    adapter = LoraConfig(r=4, target_modules=["q_proj", "v_proj"]) if name == "adapter" else None
    model, tokenizer, prompts = toy()
    config = GRPOConfig(
        str(out),
        max_steps=2 * STEPS if name == "resume-typo" else STEPS,
        temperature=(7.0 if is_resumed else 0.7) if name == "resume-typo" else 1.0,
        seed=int(name.removeprefix("seed-")) if name.startswith("seed-") else 42,
        learning_rate={"lr-zero": 0.0, "lr-one": 1.0}.get(name, 3e-3),
        per_device_train_batch_size=16,
        num_generations=4,
        max_completion_length=1 if name == "cap-of-one" else 8,
        logging_steps=10 if name == "dead" else 1,
        save_steps=SAVE_EVERY,
        report_to="tensorboard",
        log_completions=True,
        num_completions_to_print=1,
        reward_weights=[1.0, 0.5, 1.0][: len(functions)],
        use_cpu=True,
        bf16=False,
        gradient_checkpointing=False,
    )
    return GRPOTrainer(model, functions, config, prompts, processing_class=tokenizer, peft_config=adapter)


def job(out, name, resume):
    torch.set_num_threads(1)
    out.mkdir(parents=True, exist_ok=True)
    with (out / "train.log").open("ab") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    grpo = trainer(out, name, resume)
    if name == "killed" or (name.startswith("resume") and not resume):
        grpo.add_callback(Killed)
    if name == "resume-resets-lr" and resume:
        for state in ("optimizer.pt", "scheduler.pt"):
            (out / "checkpoint-20" / state).unlink()
    grpo.train(resume_from_checkpoint=resume)
    grpo.save_state()


if __name__ == "__main__":
    for name in sys.argv[2:]:
        for resume in (False, True) if name.startswith("resume") else (False,):
            process = multiprocessing.get_context("fork").Process(
                target=job, args=(Path(sys.argv[1], name), name, resume)
            )
            process.start()
            process.join()
            is_killed = name == "killed" or (name.startswith("resume") and not resume)
            if bool(process.exitcode) != is_killed:
                sys.exit(f"{name} ended with {process.exitcode}; see its train.log.")
