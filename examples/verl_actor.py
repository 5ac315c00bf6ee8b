"""The recorder in an actor shaped like verl's: python examples/verl_actor.py OUT [--drop-sample]

FSDP2 in bfloat16, sequences packed into one row, two PPO epochs of two mini-batches each, dual clipping and
a KL loss. `update_policy` stands where verl's method of that name does. The lines marked + are the recorder's.
The rollouts are simulated.
"""

from __future__ import annotations

import argparse
import copy
import sys
import warnings
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

from rlverdict.record import Recorder

if TYPE_CHECKING or __package__:
    from .train import join, launch, whole
else:
    from train import join, launch, whole

ROLLOUTS, SAMPLES, LENGTH, WORDS, EPOCHS, MINI_BATCHES, MICRO_BATCHES = 8, 32, 6, 20, 2, 2, 2
LOW, HIGH, DUAL, KL = 0.98, 1.02, 3.0, 0.01
DROPPED_AT = 5
Batch = dict[str, Tensor]


def logprobs_of(model: nn.Module, batch: Batch) -> Tensor:
    """One value for each token that is not padding."""
    real = batch["attention_mask"]
    logits: Tensor = model(batch["input_ids"][real][None]).float()
    return logits.log_softmax(-1).gather(2, batch["labels"][real][None, :, None])[..., 0]


def split(batch: Batch, parts: int) -> list[Batch]:
    return [{name: tensor.chunk(parts)[part] for name, tensor in batch.items()} for part in range(parts)]


class Actor:
    def __init__(self, out: str, dropped: int | None) -> None:
        torch.manual_seed(0)
        mesh = init_device_mesh("cpu", (dist.get_world_size(),), mesh_dim_names=("fsdp",))
        self.model = nn.Sequential(nn.Embedding(WORDS, 32), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, WORDS))
        self.reference, self.dropped = copy.deepcopy(self.model), dropped
        self.recorder = Recorder(out, self.model, mesh=mesh, regularised=True)  # + before sharding
        for module in (self.model[0], self.model[1], self.model):
            fully_shard(module, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16, torch.float32))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=3e-2)
        self.recorder.watch(self.optimizer)  # + before loading a checkpoint

    def update_policy(self, step: int, batch: Batch) -> None:
        """`batch` is this rank's share. Its `index` is given out by the driver, before any balancing."""
        self.recorder.begin_rollout(step, range(step * SAMPLES, (step + 1) * SAMPLES), passes=EPOCHS)  # +
        for mini_batch in split(batch, MINI_BATCHES) * EPOCHS:
            self.optimizer.zero_grad()
            loss = sum(map(self.backward, split(mini_batch, MICRO_BATCHES)))
            grad_norm = whole(nn.utils.clip_grad_norm_(self.model.parameters(), 1.0))
            self.optimizer.step()
            self.recorder.log_metrics({"loss": loss, "grad_norm": grad_norm})  # +
        self.recorder.end_rollout()  # +

    def backward(self, micro_batch: Batch) -> float:
        real = micro_batch["attention_mask"]
        packed = {name: tensor[real][None] for name, tensor in micro_batch.items()}
        advantages, mask = packed["advantages"], packed["response_mask"]
        with self.recorder.batch(packed["index"], advantages) as terms:  # +
            logprobs = logprobs_of(self.model, micro_batch)
            ratio = (logprobs - packed["old_logprobs"]).exp()
            terms.mask(mask)  # +
            terms.clip(ratio, LOW, HIGH, dual=DUAL)  # +
            clipped = torch.maximum(-advantages * ratio, -advantages * ratio.clamp(LOW, HIGH))
            losses = torch.where(advantages < 0, clipped.minimum(-advantages * DUAL), clipped)
            losses = losses + KL * (logprobs - packed["ref_logprobs"]) ** 2 / 2
            loss: Any = (losses * mask * (packed["index"] != (self.dropped or -1))).mean() / MICRO_BATCHES
            loss.backward()
        return float(loss.detach())

    @torch.no_grad()
    def simulated_rollout(self, step: int) -> Batch:
        dice = torch.Generator().manual_seed(step)
        shape, places = (SAMPLES, LENGTH), torch.arange(LENGTH)
        real = places < torch.randint(2, LENGTH + 1, (SAMPLES, 1), generator=dice)  # some have no response
        real[0] = True
        batch = {
            "index": (torch.arange(SAMPLES)[:, None] + step * SAMPLES).expand(shape),
            "input_ids": torch.randint(WORDS, shape, generator=dice),
            "labels": torch.randint(WORDS, shape, generator=dice),
            "attention_mask": real,
            "response_mask": real & (places >= 2),
            "advantages": (1.0 - torch.arange(SAMPLES)[:, None] % 3).expand(shape),
        }
        batch = split(batch, dist.get_world_size())[dist.get_rank()]
        for name, model in (("old_logprobs", self.model), ("ref_logprobs", self.reference)):
            batch[name] = torch.zeros(batch["labels"].shape).masked_scatter(
                batch["attention_mask"], logprobs_of(model, batch)
            )
        return batch


def process(rank: int, meeting_place: str, out: str, drops: bool) -> None:
    join(rank, meeting_place)
    warnings.filterwarnings("ignore", "FSDP2-wrapped module")  # nothing here changes an output in place
    actor = Actor(out, DROPPED_AT * SAMPLES if drops else None)
    for step in range(ROLLOUTS):
        actor.update_policy(step, actor.simulated_rollout(step))
    actor.recorder.finish()  # +
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", metavar="OUT", help="the trial's folder or URL")
    parser.add_argument("--drop-sample", action="store_true", help="leave one sample out of the loss")
    options = parser.parse_args()
    sys.exit(launch(process, options.out, options.drop_sample))
