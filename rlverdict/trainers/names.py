"""When two names are one metric, and which names are no measure of the training at all."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

_OF_THE_MACHINE = re.compile(
    r"^_|^ts$|/s(ec)?$|per_sec|_vs_samples$"
    r"|^(train|eval|val)/time/"
    r"|^(time|timeperf|timing\w*|perf|performance|ray|system|profiling|mem|memory)[/._-]"
)
# These may also be part of the name of a data set or a reward function.
_MEASURES_OF_THE_MACHINE = re.compile(
    r"(run|wall|step|cpu|gpu|up|date)?times?|memory|durations?|timings?|timers?|timestamp|throughput|mfu|t?flops|flos|elapsed"
)
_QUANTITIES = {"acc", "accuracy", "score", "reward", "penalty", "loss", "norm", "pass", "correct"}
_UNITS = {
    *("s", "ms", "sec", "seconds", "gb", "mb", "gib", "mean", "avg", "min", "max", "total", "used", "taken"),
    *("per", "sample", "step", "token", "allocated", "reserved", "peak"),
}
_SCORE_OF_A_NAME = re.compile(r"(eval_)?rewards/[^/]+/(mean|std)|val-(core|aux)/.*|val/test_score/.*")
_EVALUATION = {"eval", "evals", "evaluation", "val", "valid", "validation", "test", "benchmark"}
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


def words(name: str) -> list[str]:
    """`val-core/MultimediaQA` has the words val, core, multimedia and qa."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_evaluation(name: str) -> bool:
    parts = flat(name).split("_")
    return parts[0] in _EVALUATION or (not {"eval", "val", "validation"}.isdisjoint(parts) and "ppo" not in parts)


@lru_cache(maxsize=1 << 16)
def is_system(name: str) -> bool:
    """Timing, throughput, memory and the like: no two runs agree on these."""
    if _OF_THE_MACHINE.search(key(name)):
        return True
    if _SCORE_OF_A_NAME.fullmatch(key(name)):
        return False
    parts = words(name)
    places = [place for place, word in enumerate(parts) if _MEASURES_OF_THE_MACHINE.fullmatch(word)]
    if not places:
        return False
    after = set(parts[places[-1] + 1 :]) - _UNITS
    return not (after & _QUANTITIES or (after and is_evaluation(name)))


@lru_cache(maxsize=1 << 16)
def is_step_counter(name: str) -> bool:
    # verl's timing_s/step is a duration.
    return bool(_COUNTER.search(key(name))) and not ("/" in name and is_system(name))


def is_memory_in_use(name: str) -> bool:
    parts = set(words(name))
    return bool(parts & {"memory", "mem", "rss", "vram"}) and not parts & {"free", "available", "count", "total"}


def is_epoch(name: str) -> bool:
    return bool(re.fullmatch(r"((trainer|training|current|global)_)?ep(och)?", flat(name)))


def ends_a_job(logged: Iterable[str]) -> bool:
    return any(name.endswith("train_runtime") for name in logged)


def summaries(logged: Collection[str]) -> set[str]:
    """transformers ends a job with its mean loss, which a resumed job takes over its own steps only."""
    return {name for name in logged if name.endswith("train_loss")} if ends_a_job(logged) else set()
