"""Plain HTTP to a Prefect server, for the callers that cannot wait for Prefect to import."""

from __future__ import annotations

import base64
import http.client
import json
import urllib.error
import urllib.request
from typing import Any
from urllib.parse import urlsplit

from rlverdict.client.settings import prefect_setting
from rlverdict.errors import RlverdictError, UsageError

DEFAULT_API = "http://127.0.0.1:4200/api"


class ServerError(RlverdictError):
    """The server is down, or refused the request."""


def configured_api() -> str | None:
    url = prefect_setting("PREFECT_API_URL")
    if url and ("@" in url or not url.startswith(("http://", "https://"))):
        raise UsageError("PREFECT_API_URL must be an http or https URL; credentials go in PREFECT_API_AUTH_STRING.")
    return url and url.rstrip("/")


def request(api: str, path: str, body: object = None, timeout: float = 10) -> Any:
    """POST `body` as JSON, or GET if there is none."""
    call = urllib.request.Request(api + path, None if body is None else json.dumps(body).encode())
    call.add_header("Content-Type", "application/json")
    if secret := prefect_setting("PREFECT_API_AUTH_STRING"):
        call.add_unredirected_header("Authorization", f"Basic {base64.b64encode(secret.encode()).decode()}")
    elif key := prefect_setting("PREFECT_API_KEY"):
        call.add_unredirected_header("Authorization", f"Bearer {key.strip()}")
    proxies = urllib.request.ProxyHandler({} if is_loopback(urlsplit(api).hostname or "") else None)
    try:
        with urllib.request.build_opener(proxies).open(call, timeout=timeout) as reply:
            return json.loads(reply.read() or "null")
    except urllib.error.HTTPError as error:
        advice = " Set PREFECT_API_AUTH_STRING to the server's user:password." if error.code == 401 else ""
        raise ServerError(f"The Prefect server at {api} answered with HTTP {error.code}.{advice}") from None
    except (OSError, http.client.HTTPException) as error:
        raise ServerError(
            f"The Prefect server at {api} is down or cannot be reached ({getattr(error, 'reason', error)})."
        ) from None
    except ValueError:
        raise ServerError(f"{api} is not a Prefect API; its URL usually ends in /api.") from None


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdigit())
