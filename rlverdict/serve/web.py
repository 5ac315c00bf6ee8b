"""The process that listens for `serve`: Prefect's server with the reports, or the reports alone."""

from __future__ import annotations

import os
import socket
import sys

import uvicorn
from starlette.applications import Starlette
from starlette.types import ASGIApp

from rlverdict.client.settings import prefect_setting
from rlverdict.pipeline.parent import end_with_parent
from rlverdict.serve import reports
from rlverdict.serve.retrying_api import RetryingApi

_GRACE_SECONDS = 3


def run(root: str, descriptor: int, with_prefect: bool) -> None:
    end_with_parent(os.getppid())
    routes = reports.routes(root, prefect_setting("PREFECT_SERVER_API_AUTH_STRING"))
    app: ASGIApp = Starlette(routes=routes)
    if with_prefect:
        from prefect.server.api.server import create_app

        prefect = create_app(final=True)
        prefect.router.routes[:0] = routes
        app = RetryingApi(prefect, root)
    config = uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=_GRACE_SECONDS)
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    run(sys.argv[1], int(sys.argv[2]), sys.argv[3] == "prefect")
