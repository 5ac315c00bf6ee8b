"""A TRL trainer's generations and micro-batches as a job's rollouts."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlverdict.record import trl_terms
from rlverdict.record.job import JobRecorder
from rlverdict.record.tally import Tally
from rlverdict.record.terms import Terms
from rlverdict.record.trl_generation import Generation, samples_in
from rlverdict.record.witness import Witness

SAMPLES = "rlverdict_samples"  # a key in TRL's batch follows its sample through the shuffle and the split


def micro_steps(trainer: Any) -> tuple[int, int]:
    """Of a generation, and of a rollout, which lasts until a generation and an optimizer step end together."""
    generation = trainer.args.steps_per_generation * trainer.num_iterations
    return generation, math.lcm(generation, trainer.args.gradient_accumulation_steps)


def samples_of_a_rollout(trainer: Any) -> int:
    generation, rollout = micro_steps(trainer)
    return int(trainer.args.generation_batch_size * (rollout // generation))


class _Pass(NamedTuple):
    ids: Tensor
    terms: Terms
    hidden: Tensor  # the ids that were to be trained, but whose tokens have all been masked since generation


class Rollouts:
    def __init__(self, trainer: Any, job: JobRecorder, witness: Witness) -> None:
        self._trainer, self._job, self._witness = trainer, job, witness
        self.number = trainer.state.global_step * trainer.args.gradient_accumulation_steps // micro_steps(trainer)[1]
        self._size = samples_of_a_rollout(trainer)
        self._generations: list[Generation] = []  # of the rollout under way
        self._began_in_part = False
        self._passes: list[_Pass] = []  # of the micro-batch under way
        self.inputs: Mapping[str, Any] | None = None  # of the micro-batch under way

    def generated(self, output: dict[str, Any], rewards_by_function: Tensor | None) -> None:
        trainer, job = self._trainer, self._job
        if not job.tally:
            samples = range(self.number * self._size, (self.number + 1) * self._size)
            job.begin_rollout(self.number, samples, Tally(trainer.num_iterations, trl_terms.is_regularised(trainer)))
            self._began_in_part = self._is_inside_a_generation()
        own, rank, ranks = (
            len(output["advantages"]),
            trainer.accelerator.process_index,
            trainer.accelerator.num_processes,
        )
        if own * ranks != trainer.args.generation_batch_size:
            raise ValueError(f"a generation has {own * ranks} samples, not {trainer.args.generation_batch_size}")
        generation = Generation(output, self.number * self._size + (len(self._generations) * ranks + rank) * own)
        self._generations.append(generation)
        job.log_advantages(job.ids_of(generation.samples), generation.advantages)
        output[SAMPLES] = generation.samples.to(generation.advantages.device)
        tensors = generation.trajectories(getattr(trainer, "_last_loaded_step", trainer.state.global_step))
        if rewards_by_function is not None:
            tensors["rewards"] = _rewards(rewards_by_function[rank * own :][:own], trainer.reward_weights)
            if trl_terms.advantages_follow_rewards(trainer) and generation.advantages.ndim == 1:
                tensors["advantages"] = generation.advantages
        job.log_trajectories(int(generation.samples[0]) // own, tensors)

    def forward(self, input_ids: Tensor, attention_mask: Tensor, run: Callable[[], Any]) -> Any:
        """The pass that gives the loss its log-probabilities."""
        job, inputs, ids = self._job, self.inputs, None
        with job.log.guard("tell the samples of a micro-batch"):
            if inputs is None or SAMPLES not in inputs:
                raise ValueError("the batch has lost their indices")
            samples = samples_in(input_ids, inputs, inputs[SAMPLES].cpu())
            ids = job.ids_of(samples)
        if ids is None:
            return run()
        with job.feeding(ids):
            result = run()
        with job.log.guard("follow the loss"):
            if self._witness.rows_seen != len(ids):
                raise ValueError("the model's input embedding did not see the micro-batch once")
            logprobs = result[0].detach()
            generated = self._generations[-1].rows(samples, logprobs.shape[1])
            # TRL gives a token outside the attention mask a log-probability of 0, which is no term of the loss.
            is_trained = generated["loss_mask"].any(1) & (generated["advantages"].reshape(len(ids), -1) != 0).any(1)
            generated["loss_mask"] = generated["loss_mask"] * attention_mask[:, -logprobs.shape[1] :]
            trl_terms.apply(terms := Terms(ids, generated["advantages"]), self._trainer, generated, logprobs)
            self._passes.append(_Pass(ids, terms, ids[(is_trained & ~generated["loss_mask"].any(1)).cpu()]))
        return result

    def mask(self, tokens: Tensor) -> None:
        for last in self._passes[-1:]:
            last.terms.mask(tokens)

    def micro_batch_ended(self) -> None:
        passes, self._passes, self.inputs = self._passes, [], None
        for each in passes:
            self._job.count(each.ids, each.terms, also_owed=each.hidden.tolist())

    def step_ended(self) -> None:
        if not self._is_inside_a_generation():
            self.end()

    def end(self) -> None:
        job, tally = self._job, self._job.tally
        if not tally:
            return
        with job.log.guard("end a rollout"):
            begun = self.number * self._size + len(self._generations) * self._trainer.args.generation_batch_size
            if job.log.is_main:
                tally.not_due += job.ids_of(torch.arange(begun, (self.number + 1) * self._size)).tolist()
            if self._began_in_part or self._is_inside_a_generation():
                fed = {witness for step in tally.steps for witness in step.fed}
                own = (witness for each in self._generations for witness in job.ids_of(each.samples).tolist())
                tally.passes, tally.not_due = None, [*tally.not_due, *(w for w in own if w not in fed)]
        job.end_rollout()
        self.number, self._generations = self.number + 1, []

    def _is_inside_a_generation(self) -> bool:
        return bool(self._trainer._step % micro_steps(self._trainer)[0])


def _rewards(by_function: Tensor, weights: Tensor) -> Tensor:
    """A function returns None, which is NaN here, for a sample of another task. If all do, there is no reward."""
    total = (by_function * weights.to(by_function.device)).nansum(dim=1)
    return total.masked_fill(by_function.isnan().all(dim=1), torch.nan)
