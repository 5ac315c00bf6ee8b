"""GRPO on a tiny transformer, with two replicas and rlverdict's recorder.

    python examples/train.py OUT [--seed N] [--fault NAME]

The task has two turns. The model is shown a digit and must say it twice; a tool then shows it
another, which it must also say twice. Each replica has an engine of its own, a copy of the model
that takes new weights between the two turns. Every run retries one rollout and resumes once from a
checkpoint. A fault changes the training itself; the recorder only writes down what happened.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import multiprocessing
import os
import socket
import sys
import tempfile
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from rlverdict.record import Recorder

REPLICAS, ROLLOUTS, PROMPTS, GROUP, MICRO_BATCHES = 2, 30, 32, 8, 2
RETRY_AT, FAULT_AT, RESUME_AT = 4, 7, 15
DIGITS, START, TOOL, NO_ANSWER = 6, 6, 7, 8  # tokens; a prompt of NO_ANSWER earns no reward at all
WIDTH = 96
GENERATED = [2, 3, 6, 7]  # START, digit, answer, answer, TOOL, digit, answer, answer
FAULTS = {
    "drop-sample": "one sample is left out of the loss",
    "skip-allreduce": "the replicas step once without averaging their gradients",
    "apply-discarded": "the gradients of a discarded attempt are not cleared",
    "stale-engine": "the engines stop taking new weights",
    "mask-tool-output": "the loss mask covers the tool's reply",
    "lr-reset": "the learning-rate schedule is not restored on resume",
    "nan-reward": "the reward function returns NaN once",
    "dead-reward": "the reward function returns 0 for good",
    "replay-data": "the data loader starts from the beginning on resume",
    "engine-misses-sync": "one engine misses one weight update",
    "shuffle-advantages": "the advantages are handed to the wrong samples",
    "shift-logprobs": "the engine's log-probabilities are stored one token late",
    "wrong-temperature": "the engine samples at a temperature that the trainer does not know of",
    "one-seed": "all samples of a group are drawn with one seed",
}
Batch = dict[str, Tensor]


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(NO_ANSWER + 1, WIDTH)
        self.places = nn.Parameter(torch.randn(8, WIDTH))
        layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0.0, batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, 2, nn.LayerNorm(WIDTH), enable_nested_tensor=False)
        self.head = nn.Linear(WIDTH, DIGITS)

    def forward(self, tokens: Tensor) -> Tensor:
        """For each place, the log-probabilities of the next digit."""
        causal = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        hidden = self.layers(self.tokens(tokens) + self.places[: tokens.shape[1]], mask=causal, is_causal=True)
        return torch.log_softmax(self.head(hidden), dim=-1)


class Job:
    """One replica of one job. Resuming builds a new one from the checkpoint."""

    def __init__(self, out: str, seed: int, fault: str | None, checkpoint: dict[str, Any] | None = None) -> None:
        torch.manual_seed(seed)
        self.seed, self.fault, self.rank = seed, fault, dist.get_rank()
        self.model, self.engine = Transformer(), Transformer().requires_grad_(False)
        self.weights = list(self.model.parameters())
        self.optimizer = torch.optim.AdamW(self.weights, lr=1e-3)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimizer, lambda step: 1 - 0.7 * step / ROLLOUTS)
        self.recorder = Recorder(out, self.model, self.optimizer, ring_size=4096)
        self.position = self.version = self.engine_version = 0  # position: the rollouts of data drawn so far
        if checkpoint:
            self.restore(checkpoint)
        self.replica = DistributedDataParallel(self.model)
        self.update_engine()

    def has(self, fault: str, rollout: int) -> bool:
        """For the faults that last."""
        return self.fault == fault and rollout >= FAULT_AT

    def checkpoint(self) -> bytes:
        parts: dict[str, Any] = {
            "model": self.model,
            "optimizer": self.optimizer,
            "schedule": self.schedule,
            "recorder": self.recorder,
        }
        state = {name: part.state_dict() for name, part in parts.items()}
        torch.save({**state, "position": self.position, "version": self.version}, file := io.BytesIO())
        return file.getvalue()

    def restore(self, checkpoint: dict[str, Any]) -> None:
        self.model.load_state_dict(checkpoint["model"])
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.recorder.load_state_dict(checkpoint["recorder"])
        self.version = checkpoint["version"]
        if self.fault == "lr-reset":
            self.optimizer.param_groups[0]["lr"] = self.schedule.base_lrs[0]
        else:
            self.schedule.load_state_dict(checkpoint["schedule"])
        if self.fault != "replay-data":
            self.position = checkpoint["position"]

    def update_engine(self) -> None:
        stale = self.fault == "stale-engine" and self.version > FAULT_AT
        missed = self.fault == "engine-misses-sync" and self.version == FAULT_AT + 1 and self.rank == 1
        if not stale and not missed:
            # Not strict: the trainer's model also holds the witness table.
            self.engine.load_state_dict(self.model.state_dict(), strict=False)
        self.engine_version = self.version  # an engine that fails silently still reports the new version
        self.recorder.log_engines(self.engine)

    def generate(self, rollout: int) -> Batch:
        """This replica's share of a rollout."""
        data = torch.Generator().manual_seed(hash((self.seed, self.position, self.rank)) % 2**63)
        dice = torch.Generator().manual_seed(hash((self.seed, rollout, self.rank, 1)) % 2**63)
        asked = torch.randint(DIGITS, (PROMPTS // REPLICAS, 2), generator=data)
        asked[0, 0] = NO_ANSWER  # a group whose rewards are all equal has zero advantage
        asked = asked.repeat_interleave(GROUP, dim=0)
        tokens = torch.zeros(len(asked), 8, dtype=torch.long)
        tokens[:, 0], tokens[:, 1], tokens[:, 4], tokens[:, 5] = START, asked[:, 0], TOOL, asked[:, 1]
        versions, logprobs = torch.full_like(tokens, -1), torch.zeros(tokens.shape)
        for place in GENERATED:
            if place == GENERATED[2] and self.engine_version < self.version:
                self.update_engine()  # while the tool runs
            choices = self.engine(tokens[:, :place])[:, -1]
            if self.has("wrong-temperature", rollout):
                choices = torch.log_softmax(choices / 2, dim=-1)
            noise = torch.empty_like(choices).exponential_(generator=dice)
            if self.has("one-seed", rollout):
                noise = noise[::GROUP].repeat_interleave(GROUP, dim=0)
            chosen = (choices.exp() / noise).argmax(dim=1, keepdim=True)  # a draw from `choices`
            tokens[:, place], logprobs[:, place] = chosen[:, 0], choices.gather(1, chosen)[:, 0]
            versions[:, place] = self.engine_version
        loss_mask = (versions >= 0).long()
        if self.has("shift-logprobs", rollout):
            logprobs = logprobs.roll(1, dims=1)
        if self.has("mask-tool-output", rollout):
            loss_mask[:, 5] = 1
        rewards = (tokens[:, GENERATED] == asked.repeat_interleave(2, dim=1)).float().mean(dim=1)
        rewards *= asked[:, 0] != NO_ANSWER
        if self.fault == "nan-reward" and rollout == FAULT_AT and self.rank == 0:
            rewards[-1] = float("nan")
        if self.has("dead-reward", rollout):
            rewards.zero_()
        return {
            "input_ids": tokens,
            "attention_mask": torch.ones_like(tokens),
            "loss_mask": loss_mask,
            "versions": versions,
            "logprobs": logprobs,
            "rewards": rewards,
        }

    def backward(self, rollout: int, samples: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Accumulate one attempt's gradients. Returns the loss, and the trainer-against-engine gap.

        It adds the advantages and the trainer's log-probabilities to the batch.
        """
        groups = batch["rewards"].view(-1, GROUP)
        advantages = ((groups - groups.mean(1, keepdim=True)) / (groups.std(1, keepdim=True) + 1e-6)).flatten()
        if self.has("shuffle-advantages", rollout):
            advantages = advantages[torch.randperm(len(advantages))]
        batch["advantages"], batch["trainer_logprobs"] = advantages, torch.zeros_like(batch["logprobs"])
        weights = advantages[:, None] * batch["loss_mask"][:, 1:] / (len(samples) * len(GENERATED))
        if self.fault == "drop-sample" and rollout == FAULT_AT and self.rank == 0:
            weights[advantages.abs().argmax()] = 0
        total, gaps = torch.zeros(()), []
        for part, rows in enumerate(torch.arange(len(samples)).chunk(MICRO_BATCHES), 1):
            averages = part == MICRO_BATCHES and not (self.fault == "skip-allreduce" and rollout == FAULT_AT)
            tokens = batch["input_ids"][rows]
            with (
                contextlib.nullcontext() if averages else self.replica.no_sync(),
                self.recorder.batch(samples[rows], advantages[rows]),
            ):
                logprobs = self.replica(tokens[:, :-1]).gather(2, tokens[:, 1:, None].clamp(max=DIGITS - 1))[..., 0]
                loss = -(weights[rows] * logprobs).sum()
                loss.backward()
            total += loss.detach()
            batch["trainer_logprobs"][rows, 1:] = logprobs.detach()
            current = batch["versions"][rows, 1:] == self.version
            gaps.append((logprobs.detach() - batch["logprobs"][rows, 1:]).abs()[current])
        return total, torch.cat(gaps).mean()

    def train(self, rollout: int) -> float:
        """Returns the mean reward."""
        batch = self.generate(rollout)
        samples = torch.arange(PROMPTS * GROUP) + self.position * PROMPTS * GROUP
        own = samples.chunk(REPLICAS)[self.rank]
        self.position += 1
        if rollout == RETRY_AT:  # as if a collective had timed out after the backward pass
            self.recorder.begin_rollout(rollout, samples)
            self.backward(rollout, own, batch)
            if self.fault != "apply-discarded":
                self.optimizer.zero_grad()
        self.recorder.begin_rollout(rollout, samples)
        loss, gap = self.backward(rollout, own, batch)
        self.recorder.log_trajectories(rollout * REPLICAS + self.rank, batch)
        grad_norm = nn.utils.clip_grad_norm_(self.weights, 1.0)
        if not grad_norm.isfinite():  # as trainers do, survive it by dropping the step's gradients
            self.optimizer.zero_grad(set_to_none=False)
        self.optimizer.step()
        self.optimizer.zero_grad()
        means = torch.stack([loss, gap, batch["rewards"].mean()]) / REPLICAS
        dist.all_reduce(means)
        metrics = dict(zip(("loss", "train_rollout_logprob_abs_diff", "reward"), means.tolist(), strict=True))
        self.recorder.log_metrics({**metrics, "grad_norm": grad_norm, "lr": self.schedule.get_last_lr()[0]})
        self.recorder.end_rollout()
        self.schedule.step()
        self.version += 1
        return float(metrics["reward"])


def join(rank: int, meeting_place: str) -> None:
    torch.set_num_threads(1)
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    os.environ["GLOO_SOCKET_IFNAME"] = loopback
    dist.init_process_group("gloo", init_method=meeting_place, rank=rank, world_size=REPLICAS)


def replica(rank: int, meeting_place: str, out: str, seed: int, fault: str | None) -> None:
    join(rank, meeting_place)
    job, rewards = Job(out, seed, fault), []
    for rollout in range(ROLLOUTS):
        if rollout == RESUME_AT:
            job.update_engine()
            job = Job(out, seed, fault, torch.load(io.BytesIO(job.checkpoint()), weights_only=True))
        rewards.append(job.train(rollout))
    job.update_engine()
    job.recorder.finish()
    if rank == 0:
        print(
            "  mean reward, every fifth rollout:", " ".join(f"{reward:.2f}" for reward in rewards[::5] + rewards[-1:])
        )
    dist.destroy_process_group()


def launch(target: Any, *arguments: object) -> int:
    """Run `target(rank, meeting_place, *arguments)` in a process for each replica."""
    # Forked, they need not each import torch again. Nothing has used its threads yet.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with tempfile.TemporaryDirectory() as folder:
        place = Path(folder, "meet").as_uri()
        processes = [
            context.Process(target=target, args=(rank, place, *arguments), daemon=True) for rank in range(REPLICAS)
        ]
        for process in processes:
            process.start()
        while (running := [p for p in processes if p.is_alive()]) and not any(p.exitcode for p in processes):
            wait([process.sentinel for process in running])
    return int(any(process.exitcode != 0 for process in processes))


def main() -> int:
    faults = "faults:\n" + "\n".join(f"  {name:20}{effect}" for name, effect in FAULTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=faults, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", metavar="OUT", help="the trial's folder or URL")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--fault", choices=FAULTS, metavar="NAME")
    options = parser.parse_args()
    return launch(replica, options.out, options.seed, options.fault)


if __name__ == "__main__":
    sys.exit(main())
