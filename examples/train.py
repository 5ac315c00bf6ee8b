"""GRPO on a tiny transformer, on several processes, with rlverdict's recorder.

    python examples/train.py OUT [--seed N] [--fault NAME] [--parallel ddp|fsdp|hsdp|tp]

The task has two turns. The model is shown a digit and must say it twice; a tool then shows it
another, which it must also say twice. Each process has an engine of its own, a copy of the model
that takes new weights between the two turns. Every run retries one rollout and resumes once from a
checkpoint. A fault changes the training itself; the recorder only writes down what happened.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import logging
import math
import multiprocessing
import os
import socket
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import FSDPModule, fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

from rlverdict.record import Recorder

MESHES = {
    "ddp": {"dp_replicate": 2},
    "fsdp": {"dp_shard": 2},
    "hsdp": {"dp_replicate": 2, "dp_shard": 2},
    "tp": {"dp_shard": 2, "tp": 2},
}
ROLLOUTS, PROMPTS, GROUP, MICRO_BATCHES = 30, 32, 8, 2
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
    "same-data": "every rank trains the first rank's samples",
    "keep-gradients": "the gradients are not cleared after one step",
    "sync-skips-layer": "the engines stop taking new weights for one layer",
    "optimizer-reset": "the optimizer's state is not restored on resume",
    "frozen-weights": "the optimizer's updates are thrown away",
    "dies": "the job ends between two rollouts, with exit code 0",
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


def shard(model: Transformer, mesh: DeviceMesh) -> None:
    names = mesh.mesh_dim_names or ()
    if "tp" in names:
        for layer in model.layers.layers:
            parallelize_module(layer, mesh["tp"], {"linear1": ColwiseParallel(), "linear2": RowwiseParallel()})
    fully_shard(model, mesh=mesh[tuple(name for name in names if name != "tp")])


def whole(tensor: Tensor) -> Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def clip_gradients(weights: list[nn.Parameter]) -> Tensor:
    """Torch takes a norm over one mesh at a time."""
    groups: dict[object, list[nn.Parameter]] = {}
    for weight in weights:
        groups.setdefault(getattr(weight, "device_mesh", None), []).append(weight)
    norms = [nn.utils.get_total_norm([w.grad for w in group if w.grad is not None]) for group in groups.values()]
    total: Tensor = torch.stack(list(map(whole, norms))).norm()
    for group in groups.values():
        nn.utils.clip_grads_with_norm_(group, 1.0, total)
    return total


class Job:
    """One process of one job. Resuming builds a new one from the checkpoint."""

    def __init__(
        self, out: str, seed: int, fault: str | None, mesh: DeviceMesh, checkpoint: dict[str, Any] | None = None
    ) -> None:
        torch.manual_seed(seed)
        names = mesh.mesh_dim_names or ()
        same_data = mesh["tp"].size() if "tp" in names else 1
        self.seed, self.fault, self.is_first_of_its_data = seed, fault, dist.get_rank() % same_data == 0
        self.rank, self.ranks = dist.get_rank() // same_data, mesh.size() // same_data  # data-parallel
        self.model, self.engine = Transformer(), Transformer().requires_grad_(False)
        self.recorder = Recorder(out, self.model, mesh=mesh, ring_size=2048)
        if "dp_shard" in names:
            shard(self.model, mesh)
        self.weights = list(self.model.parameters())
        self.optimizer = torch.optim.AdamW(self.weights, lr=1e-3)
        self.recorder.watch(self.optimizer)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimizer, lambda step: 1 - 0.7 * step / ROLLOUTS)
        self.position = self.version = self.engine_version = 0  # position: the rollouts of data drawn so far
        if checkpoint:
            self.restore(checkpoint)
        self.replica: Any = self.model if "dp_shard" in names else DistributedDataParallel(self.model)
        self.update_engine()

    @contextlib.contextmanager
    def averaging(self, averages: bool) -> Iterator[None]:
        """Whether this backward pass reduces the gradients over the ranks."""
        if self.replica is self.model:
            cast(FSDPModule, self.model).set_requires_gradient_sync(averages)
        with contextlib.nullcontext() if averages or self.replica is self.model else self.replica.no_sync():
            yield

    def has(self, fault: str, rollout: int) -> bool:
        """For the faults that last."""
        return self.fault == fault and rollout >= FAULT_AT

    def share(self, rollout: int) -> int:
        return 0 if self.has("same-data", rollout) else self.rank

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
        if self.fault == "optimizer-reset":
            self.optimizer.state.clear()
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
        weights = {name: whole(tensor) for name, tensor in self.model.state_dict().items()}
        if self.fault == "sync-skips-layer" and self.version > FAULT_AT:
            del weights["head.bias"]
        if not stale and not missed:
            # Not strict: the trainer's model also holds the witness table.
            self.engine.load_state_dict(weights, strict=False)
        self.engine_version = self.version  # an engine that fails silently still reports the new version
        self.recorder.log_engines(self.engine)

    def generate(self, rollout: int) -> Batch:
        """This rank's share of a rollout."""
        data = torch.Generator().manual_seed(hash((self.seed, self.position, self.share(rollout))) % 2**63)
        dice = torch.Generator().manual_seed(hash((self.seed, rollout, self.share(rollout), 1)) % 2**63)
        asked = torch.randint(DIGITS, (PROMPTS // self.ranks, 2), generator=data)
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
                self.averaging(averages),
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

    def step(self, rollout: int) -> None:
        frozen = (
            [weight for name, weight in self.model.named_parameters() if "witness" not in name]
            if self.has("frozen-weights", rollout)
            else []
        )
        before = {weight: weight.detach().clone() for weight in frozen}
        self.optimizer.step()
        for weight, value in before.items():
            weight.detach().copy_(value)
        if not (self.fault == "keep-gradients" and rollout == FAULT_AT - 1):
            self.optimizer.zero_grad()

    def train(self, rollout: int) -> float:
        """Returns the mean reward."""
        batch = self.generate(rollout)
        samples = torch.arange(PROMPTS * GROUP) + self.position * PROMPTS * GROUP
        own = samples.chunk(self.ranks)[self.share(rollout)]
        self.position += 1
        if rollout == RETRY_AT:  # as if a collective had timed out after the backward pass
            self.recorder.begin_rollout(rollout, samples, passes=1)
            self.backward(rollout, own, batch)
            if self.fault != "apply-discarded":
                self.optimizer.zero_grad()
        self.recorder.begin_rollout(rollout, samples, passes=1)
        loss, gap = self.backward(rollout, own, batch)
        if self.is_first_of_its_data:
            self.recorder.log_trajectories(rollout * self.ranks + self.rank, batch)
        grad_norm = clip_gradients(self.weights)
        if not grad_norm.isfinite():  # as trainers do, survive it by dropping the step's gradients
            self.optimizer.zero_grad(set_to_none=False)
        self.step(rollout)
        means = torch.stack([loss, gap, batch["rewards"].mean()]) / dist.get_world_size()
        dist.all_reduce(means)
        metrics = dict(zip(("loss", "train_rollout_logprob_abs_diff", "reward"), means.tolist(), strict=True))
        self.recorder.log_metrics({**metrics, "grad_norm": grad_norm, "lr": self.schedule.get_last_lr()[0]})
        self.recorder.end_rollout()
        self.schedule.step()
        self.version += 1
        return float(metrics["reward"])


def join(rank: int, meeting_place: str, processes: int = 2) -> None:
    torch.set_num_threads(1)
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    os.environ["GLOO_SOCKET_IFNAME"] = loopback
    dist.init_process_group("gloo", init_method=meeting_place, rank=rank, world_size=processes)


def mesh_of(parallel: str) -> DeviceMesh:
    return init_device_mesh("cpu", tuple(MESHES[parallel].values()), mesh_dim_names=tuple(MESHES[parallel]))


def process(rank: int, meeting_place: str, out: str, seed: int, fault: str | None, parallel: str) -> None:
    join(rank, meeting_place, math.prod(MESHES[parallel].values()))
    logging.getLogger("torch.distributed.tensor._redistribute").setLevel(logging.ERROR)  # advice on speed
    mesh, rewards = mesh_of(parallel), []
    job = Job(out, seed, fault, mesh)
    for rollout in range(ROLLOUTS):
        if rollout == RESUME_AT:
            job.update_engine()
            job = Job(out, seed, fault, mesh, torch.load(io.BytesIO(job.checkpoint()), weights_only=True))
        rewards.append(job.train(rollout))
        if job.has("dies", rollout):
            return
    job.update_engine()
    job.recorder.finish()
    if rank == 0:
        print(
            "  mean reward, every fifth rollout:", " ".join(f"{reward:.2f}" for reward in rewards[::5] + rewards[-1:])
        )
    dist.destroy_process_group()


def launch(target: Any, *arguments: object, ranks: int = 2) -> int:
    """Run `target(rank, meeting_place, *arguments)` in a process for each rank."""
    # Forked, they need not each import torch again. Nothing has used its threads yet.
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    with tempfile.TemporaryDirectory() as folder:
        place = Path(folder, "meet").as_uri()
        processes = [
            context.Process(target=target, args=(rank, place, *arguments), daemon=True) for rank in range(ranks)
        ]
        for each in processes:
            each.start()
        while (running := [p for p in processes if p.is_alive()]) and not any(p.exitcode for p in processes):
            wait([each.sentinel for each in running])
    return int(any(each.exitcode != 0 for each in processes))


def main() -> int:
    faults = "faults:\n" + "\n".join(f"  {name:20}{effect}" for name, effect in FAULTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=faults, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", metavar="OUT", help="the trial's folder or URL")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    parser.add_argument("--fault", choices=FAULTS, metavar="NAME")
    parser.add_argument("--parallel", choices=MESHES, default="ddp", help="hsdp and tp take four processes")
    options = parser.parse_args()
    ranks = math.prod(MESHES[options.parallel].values())
    return launch(process, options.out, options.seed, options.fault, options.parallel, ranks=ranks)


if __name__ == "__main__":
    sys.exit(main())
