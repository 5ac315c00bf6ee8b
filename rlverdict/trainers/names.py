"""When two names are one metric, and which names are no measure of the training at all."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

_SYSTEM = re.compile(
    r"(?<!sen)time|per_sec|/s(ec)?$|throughput|memory|^_|^timing|^mem[-_/]|_vs_samples$|^ts$"
    r"|^(perf|performance|ray|system|profiling)[/._]|(^|[/_-])(mfu|t?flops|total_flos|elapsed|duration)($|[/_-])"
)
_COUNTER = re.compile(r"(^|/)(_?step|global_step)$")
_SEPARATORS = re.compile(r"[^\w*]+")


@lru_cache(maxsize=1 << 16)
def key(name: str) -> str:
    """A name as the policy's globs see it: letter case does not matter, and a space is an underscore."""
    return "_".join(name.lower().split())


@lru_cache(maxsize=1 << 16)
def flat(name: str) -> str:
    """What is left of a name after trackers and people have respelled it: `train/lr-pg_0` is `lr_pg_0`."""
    words = _SEPARATORS.sub("_", name.lower().replace("@", "_at_"))
    return re.sub(r"^(train_)+(?=.)", "", re.sub("_+", "_", words).rstrip("_")) or name


def matches(name: str, globs: Iterable[str]) -> bool:
    name = key(name)
    return any(name == (pattern := key(glob)) or fnmatchcase(name, pattern) for glob in globs)


@lru_cache(maxsize=1 << 16)
def is_system(name: str) -> bool:
    """Timing, throughput, memory and the like: no two runs agree on these."""
    return bool(_SYSTEM.search(key(name)))


@lru_cache(maxsize=1 << 16)
def is_step_counter(name: str) -> bool:
    # verl's timing_s/step is a duration.
    return bool(_COUNTER.search(key(name))) and not ("/" in name and is_system(name))


def summaries(logged: Collection[str]) -> set[str]:
    """transformers ends a job with its mean loss, which a resumed job takes over its own steps only."""
    has_summary = any(name.endswith("train_runtime") for name in logged)
    return {name for name in logged if has_summary and name.endswith("train_loss")}
