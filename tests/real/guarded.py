"""Real GRPO under `guard`, with a reward that is dead or alive, on one process and on two: python guarded.py OUT"""

import multiprocessing
import os
import sys
from pathlib import Path

import torch
from grpo import toy
from trl import GRPOConfig, GRPOTrainer

from rlverdict.record import guard

STEPS = 60


def rank_of(out, is_dead, rank, ranks):
    torch.set_num_threads(1)
    if ranks > 1:
        sizes = {"WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": str(ranks), "RANK": str(rank), "LOCAL_RANK": str(rank)}
        os.environ.update(sizes, GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", MASTER_PORT="1")
        torch.distributed.init_process_group("gloo", init_method=f"file://{out}.meeting", rank=rank, world_size=ranks)

    def correct(completions, **_):
        return [0.0 if is_dead else text.split().count("yes") / 8 for text in completions]

    sizes = {"per_device_train_batch_size": 16 // ranks, "num_generations": 4, "max_completion_length": 8}
    plain = {"use_cpu": True, "bf16": False, "gradient_checkpointing": False, "report_to": "none"}
    config = GRPOConfig(str(out), max_steps=STEPS, learning_rate=3e-3, logging_steps=1, **sizes, **plain)
    model, tokenizer, prompts = toy()
    trainer = GRPOTrainer(model, [correct], config, prompts, processing_class=tokenizer)
    guard(trainer)
    trainer.train()


if __name__ == "__main__":
    for name, ranks in ((name, ranks) for name in ("dead", "alive") for ranks in (1, 2)):
        jobs = [(Path(sys.argv[1], f"{name}-{ranks}"), name == "dead", rank, ranks) for rank in range(ranks)]
        processes = [multiprocessing.get_context("fork").Process(target=rank_of, args=job, daemon=True) for job in jobs]
        for process in processes:
            process.start()
        for process in processes:
            process.join(300)
            if process.exitcode != 0:
                sys.exit(f"{name} on {ranks} ended with {process.exitcode}.")
