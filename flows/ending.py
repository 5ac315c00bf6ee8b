"""How a flow run ends. A rejected trial and a validator that broke must not look alike."""

from __future__ import annotations

from typing import Any, TypeVar

from prefect import State
from prefect.states import Cancelled, Completed, Crashed, Failed

from rlverdict.model.errors import RlverdictError, UsageError
from rlverdict.model.text import printable

T = TypeVar("T")


class NotPassedError(Exception):
    """Carries the result, as a failed state can only hold an exception."""

    def __init__(self, message: str, result: object) -> None:
        super().__init__(message)
        self.result = result


def concluded(name: str, message: str, result: object, failed: bool = False) -> State[Any]:
    message = printable(message)
    if failed:
        return Failed(name=name, message=message, data=NotPassedError(message, result))
    return Completed(name=name, message=message, data=result)


def undecided(name: str, message: str, result: object) -> State[Any]:
    """Grey in the UI, where a completed run has a green tick."""
    return Cancelled(name=name, message=printable(message), data=NotPassedError(printable(message), result))


def without_result(error: RlverdictError) -> State[Any]:
    """Orange in the UI, where a rejected trial is red."""
    name = "Refused" if isinstance(error, UsageError) else "Broken"
    return Crashed(name=name, message=printable(str(error)), data=error)


def result_of(state: State[Any], kind: type[T]) -> T:
    result = state.result(raise_on_failure=False)
    result = result.result if isinstance(result, NotPassedError) else result
    if isinstance(result, kind):
        return result
    raise (
        result
        if isinstance(result, Exception)
        else RlverdictError(f"The flow run ended as {state.name}: {state.message}")
    )
