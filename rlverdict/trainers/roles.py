"""Which metric of a run is its reward, which its loss, and so on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache

from rlverdict.model.policy import Role
from rlverdict.trainers import names
from rlverdict.trainers.catalogue import Trainer, trainers
from rlverdict.trainers.names import is_evaluation
from rlverdict.trainers.obvious import obvious_role

_TO_RECOGNISE = 3  # of a trainer's names
_TRAINERS_OWN = ("actor_", "critic_", "lm_", "objective_", "optim_")
_OBVIOUS = 1000  # ranks after every trainer


@dataclass(frozen=True)
class Meaning:
    role: Role
    rank: tuple[int, int]  # of the metrics in one role, the lowest is the run's main one
    by: str  # a trainer, "policy" or "name"
    limit: float | None = None  # of a trainer-against-engine gap
    zero_means_unknown: bool = False


@dataclass(frozen=True)
class Naming:
    """What the policy says of a run's names."""

    rename: Mapping[str, str] = field(default_factory=dict)
    roles: Mapping[str, Role] = field(default_factory=dict)
    gap_limits: Mapping[str, float] = field(default_factory=dict)

    def renamed(self, name: str) -> str:
        return next((new for old, new in self.rename.items() if names.key(old) == names.key(name)), name)

    def meanings(self, logged: Iterable[str]) -> dict[str, Meaning]:
        """By the name that was logged. Renaming a gradient norm does not stop it being one."""
        new_names = {name: self.renamed(name) for name in logged}
        known = _meanings(frozenset({*new_names, *new_names.values()}))
        found = {}
        for name, new in new_names.items():
            meaning = known.get(new) or known.get(name)
            for place, (glob, role) in enumerate(self.roles.items()):
                if names.matches(name, [glob]) or names.matches(new, [glob]):
                    meaning = Meaning(role, (-1, place), "policy", meaning.limit if meaning else None)
                    break
            if meaning and meaning.role != "none":
                found[name] = meaning
        return found


@dataclass(frozen=True)
class _Match:
    """A trainer's names among a run's, under the prefix that makes the most of them match."""

    trainer: Trainer
    prefix: str
    count: int
    has_a_telling_name: bool

    @property
    def is_recognised(self) -> bool:
        return self.count >= _TO_RECOGNISE


def trainer_of(logged: Iterable[str]) -> Trainer | None:
    """The trainer that has more of these names than any other, if it has enough."""
    best, *others = _matches(frozenset(logged))
    return best.trainer if best.is_recognised and best.has_a_telling_name and best.count > others[0].count else None


@lru_cache(maxsize=256)
def _meanings(logged: frozenset[str]) -> dict[str, Meaning]:
    # A chart that is exported from W&B has the run's name before each metric.
    measures = {name: names.flat(name.rpartition(" - ")[2]) for name in logged if not names.is_system(name)}
    # A loss or a gradient norm is one even under a heading such as "perf".
    measures |= {
        name: names.flat(name) for name in logged - measures.keys() if name.lower().endswith(("loss", "grad_norm"))
    }
    found = dict.fromkeys(names.summaries(logged), Meaning("other_loss", (_OBVIOUS + 1, 0), "name"))
    matches = _matches(logged)
    for by_glob in (False, True):
        for place, match in enumerate(matches):
            for name, meaning in _listed(match, place, measures, by_glob):
                found.setdefault(name, meaning)
    for name, flat in measures.items():
        if name not in found and (obvious := obvious_role(flat)):
            role, is_main = obvious
            found[name] = Meaning(role, (_OBVIOUS + (not is_main), len(flat)), "name")
    return found


def _listed(match: _Match, place: int, measures: dict[str, str], by_glob: bool) -> Iterator[tuple[str, Meaning]]:
    trainer = match.trainer
    by = trainer.name if match.is_recognised and match.has_a_telling_name and not place else "name"
    limits = {names.flat(name): limit for name, limit in trainer.gap_limits.items()}
    unknown = set(map(names.flat, trainer.zero_means_unknown))
    bare = {
        name: names.flat(flat[len(match.prefix) :]) for name, flat in measures.items() if flat.startswith(match.prefix)
    }
    for rank, (role, pattern) in enumerate(_patterns(trainer)):
        # A short glob fits many names, so it needs the trainer to be recognised.
        if ("*" in pattern) != by_glob or (by_glob and not match.is_recognised and pattern.count("_") < 3):
            continue
        if by_glob and pattern.startswith("eval_*") and by == "name":
            continue
        meaning = Meaning(role, (place, rank), by, limits.get(pattern))
        for name, flat in bare.items():
            if fnmatchcase(flat, pattern) if by_glob else flat == pattern:
                yield name, replace(meaning, zero_means_unknown=pattern in unknown)


def _patterns(trainer: Trainer) -> list[tuple[Role, str]]:
    roles: dict[Role, list[str]] = {**trainer.roles, "engine_gap": list(trainer.gap_limits)}
    return [(role, names.flat(pattern)) for role, patterns in roles.items() for pattern in patterns]


@lru_cache(maxsize=256)
def _matches(logged: frozenset[str]) -> list[_Match]:
    """For every trainer, the best first."""
    prefixes: dict[str, set[str]] = defaultdict(set)  # of each ending of a name
    for flat in map(names.flat, logged):
        words = flat.split("_")
        for cut in range(1 if is_evaluation(flat) else len(words)):
            prefixes[names.flat("_".join(words[cut:]))].add("".join(f"{word}_" for word in words[:cut]))
    return sorted((_match(trainer, prefixes) for trainer in trainers()), key=lambda match: -match.count)


def _is_anyones(flat: str) -> bool:
    """Such as `reward_std` or `loss/mean`, which name no trainer."""
    return bool(obvious_role(flat)) and flat.count("_") < 2 and not flat.startswith(_TRAINERS_OWN)


def _match(trainer: Trainer, prefixes: Mapping[str, set[str]]) -> _Match:
    found: dict[str, set[str]] = {"": set()}
    for _, pattern in _patterns(trainer):
        for prefix in prefixes.get(pattern, ()):
            found.setdefault(prefix, set()).add(pattern)
    # `format_reward` is no `reward` under a prefix: that takes several names, or a long one.
    likely = [
        p for p, patterns in found.items() if not p or len(patterns) > 2 or max(n.count("_") for n in patterns) > 2
    ]
    prefix = min(likely, key=lambda prefix: (-len(found[prefix]), len(prefix), prefix))
    return _Match(trainer, prefix, len(found[prefix]), not all(map(_is_anyones, found[prefix])))
