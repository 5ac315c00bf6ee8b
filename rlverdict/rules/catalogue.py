"""Every installed check and, through them, every rule. `explain`, the report, the docs and the policy all read this."""

from __future__ import annotations

import difflib
import hashlib
import os
import pkgutil
import runpy
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, create_model

from rlverdict.model.errors import UsageError
from rlverdict.model.policy import Policy, as_list
from rlverdict.model.text import shorten
from rlverdict.rules import input_rules
from rlverdict.rules.check import Check
from rlverdict.rules.rule import Rule

GROUP = "rlverdict.checks"
FILES = "RLVERDICT_PLUGINS"  # in the environment, so that the runs which `serve` starts have them too


@dataclass
class Catalogue:
    checks: dict[str, Check] = field(default_factory=dict)
    rules: dict[str, Rule] = field(default_factory=lambda: {rule.name: rule for rule in input_rules.RULES})
    code: dict[str, str] = field(default_factory=dict)  # by check: a digest, if it comes from another package

    def register(self, check: Check) -> None:
        if not isinstance(check, Check):
            raise ValueError("it is no Check")
        if check.name in (*self.checks, "input"):
            raise ValueError(f"there is a check named {check.name} already")
        taken = {*Policy.model_fields, *(name for other in self.checks.values() for name in other.policy)}
        if shared := taken.intersection(check.policy):
            raise ValueError(f"the policy has a [{min(shared)}] already")
        for table in check.policy.values():
            table()  # a policy need not have it, so every key must have a default
        for rule in check.rules:
            if rule.name.startswith("input.") and rule.name in self.rules:
                continue  # any check may apply these
            if not rule.name.startswith(f"{check.name}.") or rule.name in self.rules:
                raise ValueError(f"the rule {rule.name} needs a name of its own that starts with '{check.name}.'")
            self.rules[rule.name] = rule
        self.checks[check.name] = check

    def rule(self, name: str) -> Rule:
        if name not in self.rules:
            close = difflib.get_close_matches(name, self.rules, 1)
            advice = f"Did you mean {close[0]}?" if close else "`rlverdict explain` lists them."
            raise UsageError(f"There is no rule {shorten(name, 80)!r}. {advice}")
        return self.rules[name]

    def stages(self) -> Iterator[list[Check]]:
        """The checks of one stage can run side by side."""
        order = TopologicalSorter({name: check.after for name, check in self.checks.items()})
        try:
            order.prepare()
        except CycleError as error:
            raise UsageError(f"Checks come after each other in a circle: {', '.join(error.args[1])}.") from None
        while names := order.get_ready():
            if unknown := set(names) - self.checks.keys():
                raise UsageError(f"A check comes after {min(unknown)}, which is not installed.")
            yield [check for name, check in self.checks.items() if name in names]
            order.done(*names)

    @cached_property
    def policy(self) -> type[Policy]:
        """With every check's tables."""
        tables: Mapping[str, Any] = {
            name: (table, Field(default_factory=table))
            for check in self.checks.values()
            for name, table in check.policy.items()
        }
        name: Any = Literal[tuple(self.checks)]
        names = Annotated[list[name], BeforeValidator(as_list, json_schema_input_type=name | list[name])]
        require: Any = (names, Field([], description="Checks that may not be skipped."))
        return create_model("Policy", __base__=Policy, __doc__=Policy.__doc__, require=require, **tables)


@cache
def catalogue() -> Catalogue:
    """Each folder of rlverdict/checks is an entry point, like those that other packages declare."""
    folders = pkgutil.iter_modules([str(Path(__file__).parent.with_name("checks"))])
    ours = [EntryPoint(name, f"{GROUP}.{name}:CHECK", GROUP) for _, name, _ in folders]
    found = Catalogue()
    for point in (*ours, *sorted(entry_points(group=GROUP), key=lambda point: point.name)):
        try:
            found.register(check := point.load())
        except (Exception, SystemExit) as error:  # to go on without it would pass what it is there to fail
            cause = shorten(f"{type(error).__name__}: {error}")
            raise UsageError(f"The check {point.value} cannot be loaded ({cause}). Mend or uninstall it.") from None
        if point.dist:
            found.code[check.name] = f"{point.dist.version}-{_source_digest(point.module)}"
    for path in filter(None, os.environ.get(FILES, "").split(os.pathsep)):
        try:
            checks = {each.name: each for each in runpy.run_path(path).values() if isinstance(each, Check)}
            for check in checks.values():
                found.register(check)
        except (Exception, SystemExit) as error:
            cause = shorten(f"{type(error).__name__}: {error}")
            raise UsageError(f"The plug-in {path} cannot be loaded ({cause}).") from None
        if not checks:
            raise UsageError(f"The plug-in {path} cannot be loaded, as it defines no check. See `check_of`.")
        found.code |= dict.fromkeys(checks, hashlib.sha256(Path(path).read_bytes()).hexdigest()[:16])
    return found


def _source_digest(module: str) -> str:
    """Of the whole package, so that an edited helper never serves a stale result."""
    top = sys.modules[module.partition(".")[0]]
    files = [path for folder in getattr(top, "__path__", ()) for path in sorted(Path(folder).rglob("*.py"))]
    content = b"\0".join(path.read_bytes() for path in files or [Path(top.__file__ or "")])
    return hashlib.sha256(content).hexdigest()[:16]
