"""Locations as text. A normal one is an absolute local path or a URL, without a final slash."""

from __future__ import annotations

import os
import posixpath
import re

from rlverdict.model.errors import UsageError
from rlverdict.model.text import printable
from rlverdict.store import addresses

OUT_FOLDER = "rlverdict"  # in a trial or a root: where our own files go
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://(.*)", re.DOTALL)
_AZURE = re.compile(r"(abfss?|az|wasbs?)://[a-z0-9$-]+@[a-z0-9.-]+(/|$)", re.IGNORECASE)  # container@account
_QUERY = re.compile(r"\?.*=", re.DOTALL)  # a key may well hold a question mark alone


def scheme(url: str) -> str:
    match = _URL.fullmatch(url)
    return match[1] if match else ""


def normal(location: str | os.PathLike[str]) -> str:
    text = addresses.of_a_page(os.fspath(location))
    if not text:
        raise UsageError("A location is empty.")
    match = _URL.fullmatch(text)
    has_user = match and re.match(r"[^/]*[:@].*@|[^/]*@", match[2]) and not _AZURE.match(text)
    if match and (has_user or _QUERY.search(match[2])):
        # Not echoed: it would put the secret in a log.
        raise UsageError("A URL may hold neither credentials nor a query. Use the store's usual settings.")
    if printable(text) != text:
        raise UsageError(f"The location {printable(text)} holds control characters.")
    if not match:
        return os.path.abspath(os.path.expanduser(text))
    protocol = match[1].lower()
    if protocol == "sqlite":  # MLflow's spelling: three slashes, and then the path
        return os.path.abspath(match[2].removeprefix("/"))
    if protocol in ("file", "local"):
        return os.path.abspath(match[2])
    path = posixpath.normpath("/" + match[2].lstrip("/"))[1:]
    if not path or "::" in path:
        raise UsageError(f"{text} is not the URL of a folder or file.")
    return f"{'s3' if protocol == 's3a' else protocol}://{path}"


def join(url: str, path: str) -> str:
    return f"{url.rstrip('/')}/{path}"


def resolve(folder: str, reference: str) -> str:
    """`reference`, which may be relative to `folder`."""
    absolute = scheme(reference) or reference.startswith(("/", "~"))
    return normal(reference if absolute else join(folder, reference))


def parent(url: str) -> str | None:
    head = url.rpartition("/")[0]
    return None if url == "/" or head.endswith(":/") else head or "/"


def name(url: str) -> str:
    return url.rpartition("/")[2]


def relative(url: str, folder: str) -> str | None:
    """The path from `folder` down to `url`, or None if it is not below it."""
    prefix = join(folder, "")
    return url[len(prefix) :] if url.startswith(prefix) else None


def is_inside(url: str, root: str) -> bool:
    """Like `relative`, but a local link that leads out of `root` is outside."""
    return relative(real(url), real(root)) is not None


def real(url: str) -> str:
    """With the links of a local path resolved."""
    return url if scheme(url) else os.path.realpath(url)
