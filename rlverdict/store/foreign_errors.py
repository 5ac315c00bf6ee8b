"""Another library's exception as one of ours."""

from __future__ import annotations

import re

from rlverdict.model.errors import DeniedError, StoreError, TransientStoreError

_PASSING = re.compile(
    r"Connection|Timeout|Disconnected|Payload|IncompleteRead|TransportError|Service(Request|Response)"
)


def translated(error: Exception, url: str) -> StoreError:
    cause = type(error).__name__  # its text may quote a credential
    if _may_pass(error):
        return TransientStoreError(f"Could not reach the store for {url} ({cause}).")
    is_denied = isinstance(error, PermissionError) or _status(error) in (401, 403)
    return (DeniedError if is_denied else StoreError)(f"Could not access {url} ({cause}).")


def _may_pass(error: BaseException) -> bool:
    """Each library has exceptions of its own, so they are told by their HTTP status or their names."""
    if status := _status(error):
        return status in (408, 429) or (status >= 500 and status != 501)
    if any(_PASSING.search(kind.__name__) for kind in type(error).__mro__):
        return True
    return error.__cause__ is not None and _may_pass(error.__cause__)


def _status(error: BaseException) -> int | None:
    values = (getattr(error, name, None) for name in ("status_code", "status", "code"))
    return next((value for value in values if isinstance(value, int) and 400 <= value < 600), None)
