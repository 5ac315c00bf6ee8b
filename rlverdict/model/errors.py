"""Why no verdict could be given. A bad run is never an exception: it is a verdict."""

from __future__ import annotations


class RlverdictError(Exception):
    """The validation could not run or publish."""

    exit_code = 4


class UsageError(RlverdictError):
    """A wrong argument, policy or location."""

    exit_code = 2


class StoreError(RlverdictError):
    """The store refused a request, or could not be reached."""


class DeniedError(StoreError):
    """The credentials do not reach that far."""


class TransientStoreError(StoreError):
    """The same request may succeed later."""


class InputsChangedError(StoreError):
    """An input is no longer the version that was listed."""


class WriteConflictError(TransientStoreError):
    """Another writer replaced an output first."""


class UnreadableError(Exception):
    """A file or record that cannot be read. It becomes a finding, and never reaches the caller."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line
