"""Finding and reading a policy, with an error that names the key."""

from __future__ import annotations

import difflib
import re
import tomllib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import ValidationError

from rlverdict.checks.health.policy import HealthPolicy
from rlverdict.checks.metrics.policy import MetricsPolicy
from rlverdict.formats.text import decoded
from rlverdict.model import limits
from rlverdict.model.errors import DeniedError, UnreadableError, UsageError
from rlverdict.model.policy import Policy
from rlverdict.model.text import shorten
from rlverdict.rules.catalogue import catalogue
from rlverdict.store import locations
from rlverdict.store.view import View
from rlverdict.trainers.roles import Naming

FILE_NAME = "rlverdict.toml"


def candidates(trial: str) -> list[str]:
    return [locations.join(folder, FILE_NAME) for folder in (trial, locations.parent(trial)) if folder]


class Loaded(NamedTuple):
    policy: Policy
    url: str | None
    denied: str | None = None  # a place that may hold the policy, but that the credentials do not reach


def load(given: str | None, trial: str, view: View) -> Loaded:
    denied = None
    for url in [given] if given else candidates(trial):
        try:
            if (data := view.read(url, limits.SETTINGS_BYTES)) is not None:
                return Loaded(parse(decoded(data), url), url)
        except UnreadableError as error:
            raise UsageError(f"The policy {url} cannot be read: {error}.") from None
        except DeniedError:
            if given or locations.relative(url, trial) is not None:
                raise
            denied = url
    if given:
        raise UsageError(f"The policy {given} does not exist, or is not a file.")
    return Loaded(catalogue().policy(), None, denied)


@lru_cache(maxsize=256)
def parse(text: str, url: str) -> Policy:
    text = re.sub(r"\r\n?", "\n", text)
    try:
        content = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The policy {url} is not valid TOML: {shorten(str(error))}.") from None
    if isinstance(rules := content.get("rules"), dict):  # witness.sample-lost = "off", without the quotes
        content["rules"] = {
            ".".join(filter(None, (check, name))): severity
            for check, value in rules.items()
            for name, severity in (value.items() if isinstance(value, dict) else [("", value)])
        }
    try:
        policy = catalogue().policy.model_validate(content)
    except ValidationError as error:
        problems = [_problem(text, each["loc"], _cause(each)) for each in error.errors()[:5]]
        raise UsageError(f"The policy {url} is wrong: {' '.join(problems)}") from None
    lowered = [("rules", name) for name, severity in policy.rules.items() if severity in ("warning", "off")]
    waived = [("waivers", waiver.rule) for waiver in policy.waivers]
    for section, name in [*(("rules", name) for name in policy.rules), *waived]:
        try:
            if catalogue().rule(name).fixed and (section, name) in lowered + waived:
                raise UsageError("It cannot be lowered or waived: a trial would pass unchecked.")
        except UsageError as error:
            raise UsageError(f"The policy {url} is wrong: {_problem(text, (section, name), str(error))}") from None
    return policy


def naming_of(policy: Policy) -> Naming:
    """What the policy says of the metrics' names. Every check reads them under it."""
    metrics = policy.section(MetricsPolicy)
    return Naming(metrics.rename, metrics.roles, policy.section(HealthPolicy).gap_limits)


def _cause(error: Any) -> str:
    if error["type"] == "extra_forbidden":
        schema = catalogue().policy.model_json_schema()
        keys = {key for model in (schema, *schema["$defs"].values()) for key in model["properties"]}
        given = str(error["loc"][-1])
        if given in keys:
            return "unknown key here; it belongs in another section."
        close = difflib.get_close_matches(given.lower(), sorted(keys), 1)
        return f"unknown key; did you mean {close[0]}?" if close else "unknown key."
    if error["type"] == "string_pattern_mismatch":
        return "it may not be empty."
    return f"{error['msg'].removeprefix('Value error, ')}."


def _problem(text: str, path: Sequence[int | str], cause: str) -> str:
    """The key, with its line where that can be told."""
    place, found = 0, False
    for part in path:
        if isinstance(part, str):
            match = re.compile(rf"^[^#\n]*?(?<![\w-])({re.escape(part)})(?![\w-])", re.MULTILINE).search(text, place)
            place, found = (match.start(), True) if match else (place, found)
    repeated = any(isinstance(part, int) and part for part in path[:-1])
    line = f" (line {text.count(chr(10), 0, place) + 1})" if found and not repeated else ""
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
    return f"{shorten(key, 120)}{line}: {cause}"
