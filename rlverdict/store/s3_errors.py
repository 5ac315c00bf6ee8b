"""botocore's exceptions as ours. Only a code or class is kept: their text can quote a key or a password."""

from __future__ import annotations

from botocore import exceptions as boto

from rlverdict.model.errors import DeniedError, StoreError, TransientStoreError, WriteConflictError

_CONFLICTS = ("PreconditionFailed", "412")
_BUSY = ("RequestTimeout", "SlowDown", "IncompleteBody", "429")
_LASTING = (
    boto.NoCredentialsError,
    boto.PartialCredentialsError,
    boto.ProfileNotFound,
    boto.ParamValidationError,
    boto.SSLError,
    ValueError,
)


class MissingError(StoreError):
    """There is no such object, or it has no such range."""


class UnsupportedError(StoreError):
    """The store does not know one of the request's headers."""


def translate(error: Exception, url: str) -> StoreError:
    if not isinstance(error, boto.ClientError):
        if isinstance(error, _LASTING):
            return StoreError(f"Could not access {url} ({type(error).__name__}). Check the AWS settings.")
        return TransientStoreError(f"Could not reach the store for {url} ({type(error).__name__}).")
    code = error.response.get("Error", {}).get("Code", "")
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    if status in (404, 416):
        return MissingError(f"{url} or its bucket does not exist.")
    if code == "ConditionalRequestConflict":  # with a write that is still under way
        return TransientStoreError(f"The store could not serve {url} ({code}).")
    if code in _CONFLICTS:
        return WriteConflictError(f"Another check wrote {url} first.")
    if (status >= 500 and status != 501) or status == 429 or code in _BUSY:
        return TransientStoreError(f"The store could not serve {url} ({code}).")
    if code == "InvalidObjectState":
        return StoreError(f"{url} is archived. Restore it first.")
    if status in (401, 403):
        return DeniedError(f"The store refused access to {url} ({code}). Check the credentials.")
    is_unsupported = status == 501 or code in ("NotImplemented", "InvalidArgument", "InvalidRequest")
    return (UnsupportedError if is_unsupported else StoreError)(f"The store refused access to {url} ({code}).")
