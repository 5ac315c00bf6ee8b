"""Posting each new fail to a chat, once. The hook's URL is a secret, so it is only ever in the environment."""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from html import escape

from rlverdict.client.notification import Event
from rlverdict.model.errors import StoreError
from rlverdict.model.text import printable
from rlverdict.model.verdict import Verdict
from rlverdict.pipeline.publish.announcing import announced, link_of, remember
from rlverdict.report import wording
from rlverdict.store import locations
from rlverdict.store.view import View

SETTING = "RLVERDICT_WEBHOOK"
_SECONDS = 10


def is_set() -> bool:
    return bool(os.environ.get(SETTING))


def post(verdict: Verdict, out: str, root: str | None) -> None:
    """The store remembers what has gone. So a hook that is down is tried again by the next check or sweep."""
    if not is_set() or verdict.status != "fail" or not (cause := verdict.first_cause):
        return
    jobs = sum(incident.kind == "restart" for incident in verdict.incidents)
    event = Event.about(verdict.trial.url, "webhook", f"posted {cause.rule} after {jobs} restarts", {})
    with suppress(StoreError):
        if event.id not in announced(out, View()) and _sent(_text(verdict, out, root)):
            remember(out, [event])


def _text(verdict: Verdict, out: str, root: str | None) -> str:
    """Slack acts on what is in angle brackets, such as a mention of everyone."""
    report = locations.join(out, "report.html")
    lines = (f"{wording.status(verdict)} {wording.title(verdict)}", verdict.headline, verdict.what_to_do)
    return "\n".join(escape(printable(line), quote=False) for line in (*lines, link_of(verdict, out, root) or report))


def _sent(text: str) -> bool:
    import urllib.request  # slow to import, and most checks post nothing
    from http.client import HTTPException

    try:
        content, headers = json.dumps({"text": text}).encode(), {"Content-Type": "application/json"}
        redirects = urllib.request.HTTPRedirectHandler()
        redirects.redirect_request = lambda *_: None  # type: ignore[method-assign]  # it would go on without the text
        request = urllib.request.Request(os.environ[SETTING], content, headers)
        urllib.request.build_opener(redirects).open(request, timeout=_SECONDS).close()
    except (OSError, ValueError, HTTPException) as error:  # its text may hold the URL
        cause = getattr(error, "code", type(error).__name__)
        print(f"rlverdict: The webhook did not take the post ({cause}). It will be tried again.", file=sys.stderr)
        return False
    return True
