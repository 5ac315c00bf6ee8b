"""The one object that a training loop talks to."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
import torch
import torch.distributed as dist
from torch import Tensor, nn

from rlverdict.client import server
from rlverdict.client.notification import notify
from rlverdict.errors import RlverdictError
from rlverdict.record import checksums
from rlverdict.record.folder import Folder
from rlverdict.record.ring import Ring
from rlverdict.record.witness import Witness

_NAME = "rlverdict_witness"
_TRAJECTORY = ("input_ids", "attention_mask", "loss_mask", "versions", "rewards", "original_rewards")
_FOR_SAMPLES = ("logprobs", "trainer_logprobs", "advantages")


class Recorder:
    """Writes a trial's evidence in the miles event format.

    Make one on every rank, after the optimizer and before wrapping the model in
    DistributedDataParallel or loading a checkpoint: it adds one parameter to both.

    Args:
        out: The trial's folder. To a URL, the files are uploaded by `finish`.
        at: The module whose output is watched. Default: the model's first embedding.
        ring_size: How many witness ids there are; at least four times the samples of a rollout.
        checksum_buffers: False if replicas' buffers differ by design, as batch norm's do.
    """

    def __init__(
        self,
        out: str | os.PathLike[str],
        model: nn.Module,
        optimizer: torch.optim.Optimizer,
        *,
        at: nn.Module | None = None,
        ring_size: int = 16384,
        checksum_buffers: bool = True,
    ) -> None:
        like = optimizer.param_groups[0]["params"][0]
        _refuse_unsupported(model, like)
        if at is None and (at := next((m for m in model.modules() if isinstance(m, nn.Embedding)), None)) is None:
            raise ValueError("The model has no nn.Embedding; name the module to watch with `at`.")
        self._model, self._optimizer, self._buffers = model, optimizer, checksum_buffers
        self._ring, self._folder = Ring(ring_size), Folder(out)
        self._rank, self._cells = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        self._witness = Witness(ring_size, like)
        # A parameter and not a submodule, which nn.Sequential would call.
        model.register_parameter(_NAME, self._witness.table)
        optimizer.param_groups[0]["params"].append(self._witness.table)
        if "param_names" in optimizer.param_groups[0]:
            optimizer.param_groups[0]["param_names"].append(_NAME)
        self._hooks = [at.register_forward_hook(self._witness.hook), optimizer.register_step_post_hook(self._stepped)]
        self._ids: dict[int, int] | None = None  # sample to id, in the attempt under way
        self._rollout: int | None = None
        self._attempt = self._steps = 0
        self._last_ended: int | None = None
        if not self._rank:
            self._folder.mark(finished=False)  # a resumed trial is running again

    def begin_rollout(self, rollout: int, samples: Sequence[int] | Tensor) -> None:
        """Start a rollout with the indices of all its samples, the same on every rank.

        Beginning the same rollout again before `end_rollout` discards the attempt and starts a retry.
        """
        indices = list(map(int, samples.tolist() if isinstance(samples, Tensor) else samples))
        if len(set(indices)) < len(indices):
            raise ValueError("Each sample of a rollout needs an index of its own.")
        ids, is_first = self._ring.allocate(len(indices)), self._rollout is None
        self._attempt = self._attempt + 1 if self._ids is not None and rollout == self._rollout else 0
        self._rollout, self._ids = int(rollout), dict(zip(indices, ids, strict=True))
        mapping = dict(zip(ids, indices, strict=True))
        self._log_main(
            "witness_allocate_id", **self._when, witness_id_to_sample_index=mapping, counter_after=self._ring.counter
        )
        if is_first:  # after a resume, whatever precedes this allocation counts as the old job's
            self._barrier()

    @contextmanager
    def batch(
        self, samples: Sequence[int] | Tensor, advantages: Tensor | Sequence[Any] | None = None
    ) -> Iterator[None]:
        """Say which samples the forward and backward pass inside this block are for.

        `samples` has an index for each row or, for packed rows, for each token, with -1 for padding.
        `advantages` has a value, or a row of values, for each row; for packed rows, one for each token.
        """
        if self._ids is None:
            raise RuntimeError("Call begin_rollout before batch.")
        indices = torch.as_tensor(samples).cpu()
        try:
            flat = [-1 if sample == -1 else self._ids[sample] for sample in indices.flatten().tolist()]
        except KeyError as error:
            raise ValueError(f"Sample {error} was not given to begin_rollout.") from None
        ids, passes = torch.tensor(flat, dtype=torch.long).reshape(indices.shape), self._witness.passes
        if advantages is not None:
            self._log_advantages(ids, torch.as_tensor(advantages).detach().cpu())
        self._witness.ids = ids
        try:
            yield
        finally:
            self._witness.ids = None
        if flat and self._witness.passes == passes:
            logging.getLogger("rlverdict").warning("The watched module did not run with gradients inside batch().")

    def log_metrics(self, metrics: Mapping[str, float | Tensor]) -> None:
        """Rank 0's values are logged, under train/ unless a name has a prefix, at the latest optimizer step."""
        if not self._rank:
            values = {name if "/" in name else f"train/{name}": _number(value) for name, value in metrics.items()}
            self._log_cell("metric", metrics={"train/step": max(0, self._steps - 1), **values})

    def end_rollout(self) -> None:
        """After the rollout's last optimizer step. Waits for every rank."""
        if self._ids is None:
            raise RuntimeError("Call begin_rollout before end_rollout.")
        self._log_cell(
            "train_engine_local_weight_checksum",
            state=checksums.of_trainer(self._model, self._optimizer, self._buffers),
        )
        self._barrier()
        outcomes = {cell: ["normal"] for cell in range(self._cells)}
        self._log_main("train_group_step_end", rollout_id=self._rollout, cell_outcomes=outcomes)
        self._ids, self._last_ended = None, self._rollout

    def log_engines(self, *engines: nn.Module | Mapping[str, Tensor]) -> None:
        """After a weight update, on every rank: the weights that its inference engines now hold, if it has any."""
        states = (engine.state_dict() if isinstance(engine, nn.Module) else engine for engine in engines)
        own = [checksums.of_tensors(item for item in state.items() if item[0] != _NAME) for state in states]
        gathered: list[Any] = [own] * self._cells
        if self._cells > 1:
            dist.all_gather_object(gathered, own)
        every = [engine for rank in gathered for engine in rank]
        self._log_main("inference_engine_weight_checksum", rollout_id=self._last_ended, engine_checksums=every)

    def log_trajectories(self, task_id: int, batch: Mapping[str, Tensor]) -> None:
        """Padded input_ids, attention_mask, loss_mask, versions and rewards. `task_id` is unique over all ranks.

        With the engine's `logprobs`, `trainer_logprobs` and `advantages` too, the samples check can compare them.
        """
        if missing := [name for name in _TRAJECTORY[:3] if name not in batch]:
            raise ValueError(f"The trajectories lack {', '.join(missing)}.")
        from safetensors.torch import save

        tensors = {
            name: batch[name].detach().cpu().clone(memory_format=torch.contiguous_format)
            for name in (*_TRAJECTORY, *_FOR_SAMPLES)
            if isinstance(batch.get(name), Tensor) or (name in batch and name in _TRAJECTORY)
        }
        self._folder.write(f"trajectories/{int(task_id)}.safetensors", save(tensors))

    def state_dict(self) -> dict[str, Any]:
        """Save it between rollouts, with the model's and the optimizer's, which hold the witness table."""
        return {"ring": self._ring.state_dict(), "steps": self._steps}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._ring.load_state_dict(state["ring"])
        self._steps = state["steps"]

    def finish(self) -> None:
        """On every rank: upload if need be, write _SUCCESS, and notify the Prefect server if one is configured."""
        for hook in self._hooks:
            hook.remove()
        self._folder.upload()
        self._barrier()
        if not self._rank:
            self._folder.mark(finished=True)
            try:
                if server.configured_api():
                    notify(self._folder.url)
            except RlverdictError as error:  # a finished job must not fail for this
                logging.getLogger("rlverdict").warning("%s", error)

    def _stepped(self, *_: object) -> None:
        stale = self._ring.take_stale()
        if self._ids is not None:
            lists = {
                "nonzero_witness_ids": self._witness.nonzero(),
                "stale_ids": msgspec.Raw(self._ring.as_json(stale)),
            }
            self._log_cell("witness_snapshot_param", instance_id=_NAME, **lists)
        self._witness.clear(stale, self._optimizer)
        self._steps += 1

    def _log_advantages(self, ids: Tensor, advantages: Tensor) -> None:
        if advantages.shape[: ids.ndim] != ids.shape:
            raise ValueError(
                f"The samples have the shape {list(ids.shape)}, but the advantages {list(advantages.shape)}."
            )
        by_id: dict[int, list[float]] = {}
        for witness, values in zip(ids.flatten().tolist(), advantages.reshape(ids.numel(), -1).tolist(), strict=True):
            if witness >= 0:
                by_id.setdefault(witness, []).extend(values)
        self._log_cell("train_advantage_computation", advantages=list(by_id.values()), witness_ids=[[w] for w in by_id])

    @property
    def _when(self) -> dict[str, int | None]:
        return {"rollout_id": self._rollout, "attempt": None if self._rollout is None else self._attempt}

    def _log_cell(self, kind: str, **fields: Any) -> None:
        source = {"component": "actor", "cell_index": self._rank, "rank_within_cell": 0}
        self._folder.log(f"actor_cell{self._rank}_rank0", source, **self._when, type=kind, **fields)

    def _log_main(self, kind: str, **fields: Any) -> None:
        if not self._rank:
            self._folder.log("main", {"component": "main"}, type=kind, **fields)

    def _barrier(self) -> None:
        if self._cells > 1:
            dist.barrier()


def _number(value: float | Tensor) -> float:
    return float(value.detach() if isinstance(value, Tensor) else value)


def _refuse_unsupported(model: nn.Module, parameter: Tensor) -> None:
    if isinstance(model, nn.parallel.DistributedDataParallel):
        raise ValueError("Make the recorder before wrapping the model, or the witness will not be all-reduced.")
    if hasattr(model, _NAME):
        raise ValueError("The model has a recorder already.")
    if parameter.dtype == torch.float16:
        raise ValueError("float16 parameters are not supported: the witness's marks would round to zero.")
    if type(parameter) is not nn.Parameter:
        raise ValueError("Sharded parameters, as under FSDP or tensor parallelism, are not supported.")
