"""A run's parameters as a request. They may have been typed into the UI's form."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from rlverdict.model.errors import UsageError
from rlverdict.pipeline.plan.request import Request
from rlverdict.service.naming import located
from rlverdict.store import locations
from rlverdict.store.retry import retrying


def request_of(
    trial: str,
    baseline: str | list[str] | None,
    policy: str | None,
    out: str | None,
    root: str | None,
    keep: bool,
    run: str | None,
) -> Request:
    root = optional("root", root)
    with _field("trial"):
        url = retrying(located, trial.strip(), root)
    with _field("baseline"):
        given = [baseline] if isinstance(baseline, str) else baseline or []
        baselines = [retrying(located, text, root) for text in map(str.strip, given) if text]
    return Request.of(url, baselines, optional("policy", policy), optional("out", out), root, keep, run)


def optional(name: str, text: str | None) -> str | None:
    with _field(name):
        return locations.normal(text.strip()) if text and text.strip() else None


@contextmanager
def _field(name: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"The field {name} is wrong. {error}") from None
