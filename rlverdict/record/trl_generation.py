"""One generation of a TRL trainer on one rank, as it was before any later step could change it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

_BY_TOKEN = ("old_per_token_logps", "sampling_per_token_logps")


class Generation:
    def __init__(self, output: Mapping[str, Any], first: int) -> None:
        """`first` is the index of its first sample."""
        self._output = {name: value.clone() for name, value in output.items() if _is_needed(name)}
        self._output["loss_mask"] = self._output["completion_mask"] * output.get("tool_mask", 1)
        self._first = first
        self.advantages = self._output["advantages"]
        self.samples = torch.arange(len(self.advantages)) + first

    def rows(self, samples: Tensor, tokens: int) -> dict[str, Tensor]:
        """What the loss's terms need. TRL cuts a micro-batch down to its longest completion."""
        places = (samples - self._first).to(self.advantages.device)
        wanted = ("loss_mask", "advantages", "old_logps", *_BY_TOKEN)
        found = {name: self._output[name][places] for name in wanted if name in self._output}
        return {name: value[:, :tokens] if value.ndim > 1 else value for name, value in found.items()}

    def trajectories(self, version: int) -> dict[str, Tensor]:
        output, prompt = self._output, self._output["prompt_ids"]

        def after_prompt(values: Tensor) -> Tensor:
            return torch.nn.functional.pad(values, (prompt.shape[1], 0))

        loss_mask = after_prompt(output["loss_mask"]).bool()
        tensors = {
            "input_ids": torch.cat([prompt, output["completion_ids"]], dim=1).int(),
            "attention_mask": torch.cat([output["prompt_mask"], output["completion_mask"]], dim=1).bool(),
            "loss_mask": loss_mask,
            "versions": torch.where(loss_mask, version, -1).int(),
        }
        if all(name in output for name in _BY_TOKEN):
            sampled, own = output["sampling_per_token_logps"], output["old_per_token_logps"]
            # vLLM gives no log-probability for a token that it did not sample.
            tensors |= {
                "logprobs": after_prompt(sampled.where(~sampled.isnan(), own)),
                "trainer_logprobs": after_prompt(own),
            }
        return tensors


def _is_needed(name: str) -> bool:
    return name in (
        "prompt_ids",
        "prompt_mask",
        "completion_ids",
        "completion_mask",
        "advantages",
        "old_logps",
        *_BY_TOKEN,
    )


def samples_in(input_ids: Tensor, inputs: Mapping[str, Any], samples: Tensor) -> Tensor:
    """Of the rows that the model is given, where a subclass may have left out or moved some of the micro-batch's."""
    given = torch.cat([inputs["prompt_ids"], inputs["completion_ids"]], dim=1)
    if given.shape == input_ids.shape and torch.equal(given, input_ids):
        return samples
    unused: dict[tuple[int, ...], list[int]] = {}
    for row, sample in zip(given.tolist(), samples.tolist(), strict=True):
        unused.setdefault(tuple(row), []).append(sample)
    try:
        return torch.tensor([unused[tuple(row)].pop(0) for row in input_ids.tolist()], dtype=torch.long)
    except (KeyError, IndexError):
        raise ValueError("the model is given rows that are not the micro-batch's") from None
