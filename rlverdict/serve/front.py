"""What stands before the API of the Prefect server that `serve` starts."""

from __future__ import annotations

import asyncio
import json
import logging
import random
import uuid
from contextvars import ContextVar
from datetime import datetime

import sqlalchemy
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rlverdict.client import requests
from rlverdict.client.notification import COMPLETED
from rlverdict.model.errors import StoreError

_TRIES = 8
_locks_first = ContextVar("locks_first", default=False)


@sqlalchemy.event.listens_for(sqlalchemy.Engine, "before_cursor_execute", retval=True, named=True)
def _lock_first(statement: str, parameters: object, **_: object) -> tuple[str, object]:
    """A SQLite transaction that takes the write lock before it reads waits its turn, and is not refused."""
    return "BEGIN IMMEDIATE" if statement == "BEGIN DEFERRED" and _locks_first.get() else statement, parameters


class Front:
    """Tries a request again that found the database busy, and stores a completion event's request before it answers.

    SQLite refuses a transaction at once if it has read, and another has written since. Prefect answers that with 503.
    """

    def __init__(self, app: ASGIApp, root: str) -> None:
        self._app, self._root = app, root

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] not in ("POST", "PATCH", "DELETE"):
            return await self._app(scope, receive, send)
        body = await Request(scope, receive).body()
        # The run form reads for so long before it writes that under load every try can lose.
        _locks_first.set(scope["path"].endswith("/create_flow_run"))
        for number in range(_TRIES):
            reply = await self._reply(scope, body)
            if reply[0]["status"] != 503:
                break
            await asyncio.sleep(random.uniform(0, 0.05 * 2**number))
        if scope["path"].endswith("/events") and reply[0]["status"] == 204:
            await asyncio.to_thread(self._record, body)
        for message in reply:
            await send(message)
        return None

    async def _reply(self, scope: Scope, body: bytes) -> list[Message]:
        waiting: list[Message] = [{"type": "http.request", "body": body}]
        reply: list[Message] = []
        is_complete = asyncio.Event()

        async def receive() -> Message:
            if waiting:
                return waiting.pop()
            await is_complete.wait()
            return {"type": "http.disconnect"}

        async def send(message: Message) -> None:
            reply.append(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                is_complete.set()

        try:
            await self._app(dict(scope), receive, send)
        except Exception:  # Starlette raises again what it has answered
            if not is_complete.is_set():
                raise
        return reply

    def _record(self, body: bytes) -> None:
        for event in (event for event in json.loads(body) if event["event"] == COMPLETED):
            given = event.get("payload") or {}
            try:
                asked, identity = datetime.fromisoformat(event["occurred"]), str(uuid.UUID(event["id"]))
                requests.record_within(self._root, given.get("trial"), given.get("baseline"), asked, identity)
            except (StoreError, ValueError, TypeError) as error:
                logging.getLogger("rlverdict").warning("A request could not be stored: %s", error)
