"""Plain HTTP to a Prefect server.

The recorder notifies from training images that have neither Prefect nor httpx, so this needs only the standard library.
"""

from __future__ import annotations

import base64
import http.client
import json
import ssl
import time
import urllib.error
import urllib.request
import uuid
from typing import Any
from urllib.parse import urlsplit

from rlverdict.client.settings import is_on, prefect_setting
from rlverdict.model.errors import RlverdictError, UsageError

DEFAULT_API = "http://127.0.0.1:4200/api"
_PAUSES = (0.2, 0.5, 1, 2)  # seconds, while the server says that it is busy


class ServerError(RlverdictError):
    """The server is down, or refused the request."""


def configured_api() -> str | None:
    url = prefect_setting("PREFECT_API_URL")
    if url and ("@" in url or not url.startswith(("http://", "https://"))):
        raise UsageError("PREFECT_API_URL must be an http or https URL; credentials go in PREFECT_API_AUTH_STRING.")
    return url and url.rstrip("/")


def request(api: str, path: str, body: object = None, timeout: float = 30, method: str | None = None) -> Any:
    """POST `body` as JSON, or GET if there is none."""
    csrf: dict[str, str] = {}
    pauses = iter(_PAUSES)
    while True:
        try:
            return _send(api, path, body, timeout, method, csrf)
        except urllib.error.HTTPError as error:
            if error.code == 403 and not csrf and b"CSRF" in error.read(1000):
                client = str(uuid.uuid4())
                token = request(api, f"/csrf-token?client={client}")["token"]
                csrf = {"Prefect-Csrf-Token": token, "Prefect-Csrf-Client": client}
            elif error.code in (429, 502, 503) and (pause := next(pauses, None)):
                time.sleep(pause)
            else:
                advice = " Set PREFECT_API_AUTH_STRING to the server's user:password." if error.code == 401 else ""
                raise ServerError(f"The Prefect server at {api} answered with HTTP {error.code}.{advice}") from None
        except (OSError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise ServerError(f"The Prefect server at {api} is down or cannot be reached ({cause}).") from None
        except json.JSONDecodeError:
            raise ServerError(f"{api} is not a Prefect API; its URL usually ends in /api.") from None
        except ValueError:  # its text would quote the header
            raise ServerError(f"{api} is not a Prefect API, or a header or key has a character it may not.") from None


def _send(api: str, path: str, body: object, timeout: float, method: str | None, csrf: dict[str, str]) -> Any:
    call = urllib.request.Request(api + path, None if body is None else json.dumps(body).encode(), method=method)
    for name, value in {**_headers(), **csrf}.items():
        call.add_unredirected_header(name, value)
    handlers: list[urllib.request.BaseHandler] = [
        urllib.request.ProxyHandler({} if is_loopback(urlsplit(api).hostname or "") else None)
    ]
    if api.startswith("https:"):
        handlers.append(urllib.request.HTTPSHandler(context=_tls()))
    with urllib.request.build_opener(*handlers).open(call, timeout=timeout) as reply:
        return json.loads(reply.read() or "null")


def _headers() -> dict[str, str]:
    headers = {"Content-Type": "application/json"}
    if secret := prefect_setting("PREFECT_API_AUTH_STRING"):
        headers["Authorization"] = f"Basic {base64.b64encode(secret.encode()).decode()}"
    elif key := prefect_setting("PREFECT_API_KEY"):
        headers["Authorization"] = f"Bearer {key.strip()}"
    try:
        return dict(json.loads(prefect_setting("PREFECT_CLIENT_CUSTOM_HEADERS") or "{}")) | headers
    except (ValueError, TypeError):
        raise UsageError("PREFECT_CLIENT_CUSTOM_HEADERS must be a JSON object.") from None


def _tls() -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=prefect_setting("PREFECT_API_SSL_CERT_FILE"))
    if is_on("PREFECT_API_TLS_INSECURE_SKIP_VERIFY"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def is_loopback(host: str) -> bool:
    return host in ("localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdigit())
