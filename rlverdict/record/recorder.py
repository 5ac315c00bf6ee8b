"""The one object that a training loop talks to. A wrong call raises; a failure in recording leaves a gap."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from rlverdict.record import refusals
from rlverdict.record.checksums import TrainerState
from rlverdict.record.folder import OutputFolder, warn
from rlverdict.record.job import JobRecorder
from rlverdict.record.layout import Layout
from rlverdict.record.log import Log
from rlverdict.record.ring import Ring
from rlverdict.record.tally import Tally
from rlverdict.record.tensors import is_sharded
from rlverdict.record.terms import Terms
from rlverdict.record.witness import NAME, Witness

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh

_TRAJECTORY = ("input_ids", "attention_mask", "loss_mask", "versions", "rewards", "original_rewards")
_FOR_SAMPLES = ("logprobs", "trainer_logprobs", "advantages")


class Recorder:
    """Writes a trial's evidence in the miles event format.

    Make one on every rank, before wrapping or sharding the model and before loading a checkpoint:
    it adds one parameter to the model and the optimizer.

    Args:
        out: The trial's folder or URL.
        optimizer: If sharding must come first, leave it out and call `watch`.
        mesh: The job's whole device mesh. Without one, every rank holds the whole model.
        at: The module whose output is watched. Default: the model's first embedding.
        regularised: True if the loss has a KL, entropy or other term that trains samples of zero advantage.
        ring_size: How many witness ids there are; at least four times the samples of a rollout.
        checksum_buffers: False if replicas' buffers differ by design, as batch norm's do.
        settings: The run's configuration, so that a verdict can say what changed. Secrets are left out.
    """

    def __init__(
        self,
        out: str | os.PathLike[str],
        model: nn.Module,
        optimizer: torch.optim.Optimizer | None = None,
        *,
        mesh: DeviceMesh | None = None,
        at: nn.Module | None = None,
        regularised: bool = False,
        ring_size: int = 16384,
        checksum_buffers: bool = True,
        settings: Mapping[str, object] | None = None,
    ) -> None:
        refusals.refuse_optimizer(optimizer)
        trained = (
            optimizer.param_groups[0]["params"] if optimizer else [p for p in model.parameters() if p.requires_grad]
        )
        if not trained:
            raise ValueError("The model has no parameter that is trained.")
        refusals.refuse_model(model, trained[0])
        if at is None and (at := next((m for m in model.modules() if isinstance(m, nn.Embedding)), None)) is None:
            raise ValueError("The model has no nn.Embedding; name the module to watch with `at`.")
        self._model, self._buffers, self._regularised = model, checksum_buffers, regularised
        self._layout, self._ring, self._folder = Layout.of(mesh), Ring(ring_size), OutputFolder(out)
        self._witness = Witness(model, ring_size, self._layout.shards, trained[0])
        self._witness.in_parts = self._layout.is_pipelined
        self._hook = at.register_forward_hook(self._witness.hook)
        self._settings = settings or {}
        self._watched: JobRecorder | None = None
        if optimizer:
            self.watch(optimizer)

    def watch(self, optimizer: torch.optim.Optimizer) -> None:
        """Name the optimizer, after sharding the model and before loading a checkpoint."""
        if self._watched:
            raise ValueError("The recorder has an optimizer already.")
        refusals.refuse_optimizer(optimizer)
        self._witness.settle()
        table, first = self._witness.table, optimizer.param_groups[0]
        if self._layout.shards > 1 and not is_sharded(table) and refusals.has_fsdp(self._model):
            raise ValueError("Call fully_shard on the whole model too, as the witness is a parameter of its root.")
        if not any(parameter is table for group in optimizer.param_groups for parameter in group["params"]):
            first["params"].append(table)
            first.get("param_names", []).append(NAME)
        log = Log(self._folder, self._layout.place(is_sharded(table)))
        state = TrainerState(self._model, optimizer, self._buffers)
        self._watched, self._optimizer = JobRecorder(log, self._ring, self._witness, state, optimizer), optimizer
        if log.is_main:
            self._folder.mark(finished=False)  # a resumed trial is running again

    def begin_rollout(self, rollout: int, samples: Sequence[int] | Tensor, *, passes: int | None = None) -> None:
        """Start a rollout with the indices of all its samples, the same on every rank.

        `passes` is how often each sample is to be trained, as in PPO's epochs.
        Beginning the same rollout again before `end_rollout` discards the attempt and starts a retry.
        """
        indices = list(map(int, samples.tolist() if isinstance(samples, Tensor) else samples))
        if len(set(indices)) < len(indices):
            raise ValueError("Each sample of a rollout needs an index of its own.")
        if passes is not None and passes < 1:
            raise ValueError(f"passes is {passes}; it must be at least 1.")
        if not self._job.has_started:
            refusals.refuse_wrappers(self._model, self._optimizer, self._witness.table)
            self._job.start(int(rollout), self._settings)
        self._job.begin_rollout(int(rollout), indices, Tally(passes, self._regularised))

    @contextmanager
    def batch(
        self, samples: Sequence[int] | Tensor, advantages: Tensor | Sequence[Any] | None = None
    ) -> Iterator[Terms]:
        """Say which samples the forward and backward pass inside this block are for.

        `samples` has an index for each row or, for packed rows, for each token, with -1 for padding.
        `advantages` has a value, or a row of values, for each row; for packed rows, one for each token.
        Tell the object that it yields of the loss's mask and clipping.
        """
        job = self._job
        if not job.tally:
            raise RuntimeError("Call begin_rollout before batch.")
        ids, values = job.ids_of(torch.as_tensor(samples)), None if advantages is None else torch.as_tensor(advantages)
        terms = Terms(ids, values)
        if values is not None:
            job.log_advantages(ids, values)
        with job.feeding(ids):
            yield terms
        job.count(ids, terms)
        if self._witness.in_parts and self._witness.rows_seen != len(ids):
            with job.log.guard("follow the pipeline"):
                raise ValueError(f"{self._witness.rows_seen} rows went through for a batch of {len(ids)}")
        elif ids.numel() and not self._witness.rows_seen:
            warn("The watched module did not run with gradients inside batch().")

    def log_metrics(self, metrics: Mapping[str, float | Tensor]) -> None:
        """Rank 0's values are logged, under train/ unless a name has a prefix, at the latest optimizer step."""
        job = self._job
        if job.log.is_main:
            values = {name if "/" in name else f"train/{name}": _number(value) for name, value in metrics.items()}
            job.log.of_attempt("metric", metrics={"train/step": max(0, job.steps - 1), **values})
            if not job.tally:
                job.log.flush()

    def end_rollout(self) -> None:
        """After the rollout's last optimizer step."""
        if not self._job.tally:
            raise RuntimeError("Call begin_rollout before end_rollout.")
        self._job.end_rollout()

    def log_engines(self, *engines: nn.Module | Mapping[str, Tensor]) -> None:
        """After a weight update, on every rank: the weights that its inference engines now hold, if it has any."""
        self._job.log_engines(
            [engine.state_dict(keep_vars=True) if isinstance(engine, nn.Module) else engine for engine in engines]
        )

    def log_trajectories(self, task_id: int, batch: Mapping[str, Tensor]) -> None:
        """Padded input_ids, attention_mask, loss_mask, versions and rewards. `task_id` is unique over all ranks.

        With the engine's `logprobs`, `trainer_logprobs` and `advantages` too, the samples check can compare them.
        """
        if missing := [name for name in _TRAJECTORY[:3] if name not in batch]:
            raise ValueError(f"The trajectories lack {', '.join(missing)}.")
        names = [name for name in _TRAJECTORY if name in batch]
        names += [name for name in _FOR_SAMPLES if isinstance(batch.get(name), Tensor)]
        self._job.log_trajectories(int(task_id), {name: batch[name] for name in names})

    def state_dict(self) -> dict[str, Any]:
        """Save it between rollouts, with the model's and the optimizer's, which hold the witness table."""
        return {"ring": self._ring.state_dict(), "steps": self._job.steps}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._ring.load_state_dict(state["ring"])
        self._job.steps = state["steps"]

    def finish(self) -> None:
        """On every rank: end the log, write _SUCCESS, and notify the Prefect server if one is configured."""
        self._hook.remove()
        self._job.finish()

    @property
    def _job(self) -> JobRecorder:
        if not self._watched:
            raise RuntimeError("Call watch(optimizer) first.")
        return self._watched


def _number(value: float | Tensor) -> float:
    return float(value.detach() if isinstance(value, Tensor) else value)
