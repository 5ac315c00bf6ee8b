"""`attach`: the recorder for TRL's GRPOTrainer and RLOOTrainer.

The witness is a child of the model only while accelerate wraps or shards it. So its gradient is reduced with
the others, but it is in no optimizer, norm, checkpoint or weight sync, and training stays the same bit for bit.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from rlverdict.record import trl_rollouts
from rlverdict.record.checksums import TrainerState
from rlverdict.record.folder import OutputFolder, warn
from rlverdict.record.job import JobRecorder
from rlverdict.record.layout import Layout
from rlverdict.record.log import Log
from rlverdict.record.ring import Ring
from rlverdict.record.tensors import is_sharded
from rlverdict.record.witness import NAME, Witness

_TESTED = {"trl": "1.20", "transformers": "5.27"}
_NEEDED = ("_generate_and_score_completions", "_calculate_rewards", "_get_per_token_logps_and_entropies", "_step")
_CALLBACKS = ("on_train_begin", "on_optimizer_step", "on_step_end", "on_log", "on_save", "on_train_end")


def attach(trainer: Any, out: str | os.PathLike[str] | None = None) -> None:
    """Record a TRL GRPOTrainer or RLOOTrainer. Call it on every rank, before `trainer.train()`.

    Args:
        out: The trial's folder or URL. Default: the trainer's `output_dir`.
    """
    _refuse_unsupported(trainer)
    attachment = _Attachment(trainer, trainer.args.output_dir if out is None else out)
    methods = {name: staticmethod(getattr(attachment, name)) for name in _CALLBACKS}
    trainer.add_callback(type("RlverdictCallback", (import_module("transformers").TrainerCallback,), methods)())
    trainer._rlverdict = attachment


def _refuse_unsupported(trainer: Any) -> None:
    if not {"GRPOTrainer", "RLOOTrainer"} & {kind.__name__ for kind in type(trainer).__mro__}:
        raise TypeError(f"attach takes a TRL GRPOTrainer or RLOOTrainer, not a {type(trainer).__name__}.")
    if hasattr(trainer, "_rlverdict"):
        raise ValueError("The trainer is attached already.")
    if missing := [name for name in _NEEDED if not hasattr(trainer, name)]:
        raise ValueError(f"This trainer has no {missing[0]}, so it cannot be recorded. {_untested() or ''}".strip())
    kind = trainer.accelerator.distributed_type.value
    is_fsdp1 = kind == "FSDP" and not trainer.accelerator.is_fsdp2
    if is_fsdp1 or kind in ("DEEPSPEED", "MEGATRON_LM", "XLA"):
        raise ValueError(f"{'FSDP1' if is_fsdp1 else kind} is not supported; DDP and FSDP2 are.")
    if trainer.model_wrapped is not trainer.model or any(map(is_sharded, trainer.model.parameters())):
        raise ValueError("The model is wrapped or sharded already. Attach before the first call of train().")
    if trainer.args.n_gpu > 1:
        raise ValueError("nn.DataParallel is not supported; launch with accelerate.")
    if getattr(trainer.args, "use_liger_kernel", False) and hasattr(trainer, "compute_liger_loss"):
        raise ValueError("Liger's fused loss is not supported: it does not show its ratios.")


def _untested() -> str | None:
    for package, tested in _TESTED.items():
        if not (found := import_module(package).__version__).startswith(f"{tested}."):
            return f"attach was tested with {package} {tested}, and this is {found}."
    return None


class _Attachment:
    def __init__(self, trainer: Any, out: str | os.PathLike[str]) -> None:
        self._trainer, self._model = trainer, trainer.model
        is_fsdp = trainer.is_fsdp_enabled
        self._layout = Layout.of(getattr(trainer.accelerator, "torch_device_mesh", None), "fsdp" if is_fsdp else "ddp")
        self._folder, self._holder = OutputFolder(out), nn.Module()
        like = next(parameter for parameter in self._model.parameters() if parameter.requires_grad)
        if not is_fsdp and trainer.accelerator.num_processes > 1:
            like = like.new_zeros(0, dtype=torch.float64)  # in a bucket of its own, it shifts no other sum
        size = max(8, 4 * trl_rollouts.samples_of_a_rollout(trainer))
        self._witness = Witness(self._holder, size, self._layout.shards if is_fsdp else 1, like, mark=1.0)
        self._witness.is_strict = False  # a model with images embeds single tokens too
        self._model.get_input_embeddings().register_forward_hook(self._witness.hook)
        self._rollouts: trl_rollouts.Rollouts | None = None
        self._rewards: Tensor | None = None
        self._is_stepping, self._steps_before = False, 0
        _wrap(trainer.accelerator, "prepare", self._prepare)
        _wrap(trainer, "training_step", self._training_step)
        _wrap(trainer, "_calculate_rewards", self._calculate_rewards)
        _wrap(trainer, "_generate_and_score_completions", self._generate)
        _wrap(trainer, "_prepare_inputs", self._prepare_inputs)
        _wrap(trainer, "_get_per_token_logps_and_entropies", self._logprobs)
        if hasattr(trainer, "get_high_entropy_mask"):
            _wrap(trainer, "get_high_entropy_mask", self._entropy_mask)
        if note := _untested():
            warn(f"{note} What it cannot follow will be a gap in the verdict.")

    def on_train_begin(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        trainer, witness, self._rollouts = self._trainer, self._witness, None
        self._log = log = Log(self._folder, self._layout.place(trainer.is_fsdp_enabled))
        if log.is_main:
            self._folder.mark(finished=False)
        with log.guard("attach to the trainer"):
            if self._model not in trainer.model.modules():
                raise ValueError("its model was replaced")
            optimizer = getattr(trainer.optimizer, "optimizer", trainer.optimizer)
            self._trained = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            optimizer.register_step_pre_hook(self._follow_zero_grad)
            witness.settle()
            self._job = JobRecorder(
                log, Ring(witness.size), witness, TrainerState(self._model, optimizer, buffers=False), optimizer
            )
            self._rollouts = trl_rollouts.Rollouts(trainer, self._job, witness)
            self._job.start(self._rollouts.number, args.to_dict(), state.global_step, _untested())

    def on_optimizer_step(self, *_: Any, **__: Any) -> None:
        """A step that float16's loss scaler skips is the scaler at work, and no lost batch."""
        was_skipped = self._trainer.accelerator.optimizer_step_was_skipped
        if self._rollouts and was_skipped and self._job.steps == self._steps_before:
            self._job.before_step()
            self._job.after_step()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        if self._rollouts:
            self._rollouts.step_ended()

    def on_log(self, args: Any, state: Any, *_: Any, logs: dict[str, Any], **__: Any) -> None:
        """As a trainer state holds them, which a run without checkpoints or a tracker never writes."""
        if self._rollouts and self._log.is_main:
            with self._log.guard("log metrics"):
                values = {name: _spelled(value) for name, value in logs.items() if isinstance(value, int | float)}
                self._log.add_line("trl_metrics", {"step": state.global_step, **values})
            self._log.flush()

    def on_save(self, args: Any, state: Any, *_: Any, **__: Any) -> None:
        if self._rollouts:
            self._job.log_saved(state.global_step)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        rollouts, self._rollouts = self._rollouts, None
        if rollouts:
            rollouts.end()
            self._job.finish()

    def _prepare(self, prepare: Callable[..., Any], *objects: Any, **options: Any) -> Any:
        if not any(each is self._model for each in objects):
            return prepare(*objects, **options)
        self._model.add_module(NAME, self._holder)
        try:
            return prepare(*objects, **options)
        finally:
            del self._model._modules[NAME]

    def _training_step(self, step: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if not (rollouts := self._rollouts):
            return step(*arguments, **options)
        self._is_stepping, self._steps_before = True, self._job.steps
        try:
            return step(*arguments, **options)
        finally:
            self._is_stepping = False
            rollouts.micro_batch_ended()

    def _follow_zero_grad(self, *_: object) -> None:
        """The model's zero_grad does not reach the witness, whose gradient must go exactly when the others do."""
        if all(parameter.grad is None for parameter in self._trained):
            self._witness.table.grad = None

    def _calculate_rewards(self, calculate: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._rewards = calculate(*arguments, **options)
        return self._rewards

    def _generate(self, generate: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._rewards = None
        output = generate(*arguments, **options)
        if self._rollouts and self._is_stepping:
            with self._log.guard("record a generation"):
                self._rollouts.generated(output, self._rewards)
        return output

    def _prepare_inputs(self, prepare: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        inputs = prepare(*arguments, **options)
        if self._rollouts and self._is_stepping:
            self._rollouts.inputs = dict(inputs)
        return inputs

    def _logprobs(
        self,
        compute: Callable[..., Any],
        model: Any,
        input_ids: Tensor,
        attention_mask: Tensor,
        *arguments: Any,
        **options: Any,
    ) -> Any:
        run = partial(compute, model, input_ids, attention_mask, *arguments, **options)
        if self._rollouts and self._is_stepping and torch.is_grad_enabled():
            self._follow_zero_grad()
            return self._rollouts.forward(input_ids, attention_mask, run)
        return run()

    def _entropy_mask(self, compute: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Its threshold is a quantile over all ranks, so it is taken from TRL."""
        mask = compute(*arguments, **options)
        if self._rollouts and self._is_stepping:
            with self._log.guard("follow the loss"):
                self._rollouts.mask(mask)
        return mask


def _wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    method = getattr(owner, name)
    setattr(owner, name, wraps(method)(partial(around, method)))


def _spelled(value: float) -> float | str:
    """In a table of metrics, null means that nothing was logged."""
    return value if value - value == 0 else str(float(value))
