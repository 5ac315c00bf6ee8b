"""The part of the policy that a check is shown, which is also the part in its cache key."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel

from rlverdict.model.policy import Policy

_NAMING = {"rename", "roles"}  # every check reads metrics under these


def as_json(policy: Policy, uses: dict[str, Any]) -> str:
    return policy.model_dump_json(include=_with_naming(uses))


def from_json(text: str, uses: dict[str, Any]) -> Policy:
    """Reading any other key raises AttributeError. A default in its place would be cached as the truth."""
    policy, shown = Policy.model_validate_json(text), _with_naming(uses)
    _keep_only(policy, set(shown))
    for section, keys in shown.items():
        if keys is not True:
            _keep_only(getattr(policy, section), keys)
    return policy


def _with_naming(uses: dict[str, Any]) -> dict[str, Any]:
    metrics = uses.get("metrics", set())
    return {**uses, "metrics": True if metrics is True else metrics | _NAMING}


def _keep_only(model: BaseModel, keys: set[str]) -> None:
    for key in vars(model).keys() - keys:
        del vars(model)[key]
