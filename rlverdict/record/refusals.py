"""Set-ups in which the witness would not take the gradient's road, and a healthy run would fail."""

from __future__ import annotations

import gc
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from rlverdict.record.tensors import is_sharded
from rlverdict.record.witness import NAME

# By the module that defines the class, so that none of them has to be imported.
_UNSUPPORTED = {
    "torch.distributed.fsdp.fully_sharded_data_parallel": "FSDP1 is not supported; FSDP2's fully_shard is.",
    "torch.distributed.optim.zero_redundancy_optimizer": "ZeRO is not supported; FSDP2's fully_shard is.",
    "deepspeed.": "DeepSpeed's ZeRO is not supported; FSDP2's fully_shard is.",
    "megatron.": "Megatron-Core is not supported: it keeps gradients in buffers of its own.",
}


def refuse_model(model: nn.Module, like: Tensor) -> None:
    """Before the table is added."""
    around = list(_around(model))
    _refuse_libraries([*around, *model.modules()])
    if any(isinstance(each, nn.parallel.DistributedDataParallel) for each in (*around, *model.modules())):
        raise ValueError("Make the recorder before wrapping the model, or the witness will not be all-reduced.")
    if hasattr(model, NAME):
        raise ValueError("The model has a recorder already.")
    if like.dtype == torch.float16:
        raise ValueError("float16 parameters are not supported: the witness's marks would round to zero.")
    if hasattr(like, "ds_id"):
        raise ValueError(_UNSUPPORTED["deepspeed."])
    if any(map(is_sharded, model.parameters())):
        raise ValueError(
            "Make the recorder before sharding the model, give it the mesh, and call watch(optimizer) after."
        )


def refuse_optimizer(optimizer: object) -> None:
    _refuse_libraries([optimizer])


def refuse_wrappers(model: nn.Module, optimizer: torch.optim.Optimizer, table: Tensor) -> None:
    """What has been done to the model and the optimizer since."""
    _refuse_libraries([*_around(model), *model.modules()])
    is_stepped = any(parameter is table for group in optimizer.param_groups for parameter in group["params"])
    if not is_stepped or is_sharded(getattr(model, NAME)) > is_sharded(table):
        raise ValueError(
            "The optimizer's parameters are no longer the model's. To shard the model, make the recorder with a mesh"
            " and no optimizer, and call watch(optimizer) after."
        )


def has_fsdp(model: nn.Module) -> bool:
    return any(hasattr(module, "set_requires_gradient_sync") for module in model.modules())


def _refuse_libraries(objects: list[object]) -> None:
    for module in {base.__module__ for kind in set(map(type, objects)) for base in kind.__mro__}:
        for prefix, why in _UNSUPPORTED.items():
            if module.startswith(prefix):
                raise ValueError(why)


def _around(model: nn.Module) -> Iterator[nn.Module]:
    """The wrappers that hold the model. A module does not know its parents, so all that exist are asked."""
    for each in gc.get_objects():
        if issubclass(type(each), nn.Module) and "_modules" in vars(each):
            wrapped = (each._modules.get(name) for name in ("module", "_fsdp_wrapped_module"))
            if any(inner is not None and model in inner.modules() for inner in wrapped):
                yield each
