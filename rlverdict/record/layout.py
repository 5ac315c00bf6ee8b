"""Where a process stands in a device mesh: its cell, its rank within the cell, and its lane."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch.distributed as dist

if TYPE_CHECKING:
    from torch.distributed.device_mesh import DeviceMesh

_REPLICATED = ("dp_replicate", "replicate", "ddp")
_SHARDED = ("dp_shard", "shard", "fsdp", "dp")  # replicated too, where fully_shard is not applied
_SAME_DATA = ("tp", "pp")


def rank_and_world() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_available() and dist.is_initialized() else (0, 1)


@dataclass(frozen=True)
class Place:
    cell: int  # one whole copy of the model
    cells: int
    rank: int  # within the cell. The same rank of two cells holds the same weights.
    ranks: int
    lane: int  # the ranks of a lane train different samples, and add their gradients up
    shape: str  # of a cell


class Layout:
    def __init__(self, dimensions: dict[str, tuple[int, int]]) -> None:
        """For each dimension: this process's index, and the size."""
        self._dimensions = {name: each for name, each in dimensions.items() if each[1] > 1}
        known = (*_REPLICATED, *_SHARDED, *_SAME_DATA)
        if unknown := [name for name in self._dimensions if name not in known]:
            raise ValueError(
                f"The mesh's dimension {unknown[0]!r} is not supported. The known ones: {', '.join(known)}."
            )
        if math.prod(size for _, size in self._dimensions.values()) != rank_and_world()[1]:
            raise ValueError("Give the whole device mesh, with every rank of the job in it.")

    @classmethod
    def of(cls, mesh: DeviceMesh | None, otherwise: str = "ddp") -> Layout:
        if mesh is None:
            return cls({otherwise: rank_and_world()})
        if not mesh.mesh_dim_names and mesh.ndim > 1:
            raise ValueError("Name the mesh's dimensions, as in mesh_dim_names=('dp_replicate', 'dp_shard').")
        places = zip(mesh.get_coordinate() or (), mesh.shape, strict=True)
        return cls(dict(zip(mesh.mesh_dim_names or ("dp",), places, strict=True)))

    @property
    def shards(self) -> int:
        return self._along(_SHARDED)[1]

    @property
    def is_pipelined(self) -> bool:
        return "pp" in self._dimensions

    def place(self, is_sharded: bool) -> Place:
        replicated = _REPLICATED if is_sharded else (*_REPLICATED, *_SHARDED)
        within = [name for name in self._dimensions if name not in replicated]
        shape = " ".join(f"{name}={self._dimensions[name][1]}" for name in within)
        return Place(*self._along(replicated), *self._along(within), self._along(_SAME_DATA)[0], shape)

    def _along(self, names: Collection[str]) -> tuple[int, int]:
        """The index and the size of those dimensions, taken as one."""
        place, total = 0, 1
        for name, (index, size) in self._dimensions.items():
            if name in names:
                place, total = place * size + index, total * size
        return place, total
