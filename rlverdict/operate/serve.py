"""`rlverdict serve`: a server unless one is configured, and a runner for the trigger and the schedule."""

from __future__ import annotations

import json
import os
import re
import select
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path

from rlverdict.client import server, settings
from rlverdict.errors import RlverdictError, UsageError
from rlverdict.operate.children import child
from rlverdict.operate.home import log_file, starting_server
from rlverdict.operate.service import Service
from rlverdict.plan import policy_file
from rlverdict.store import locations, store_for
from rlverdict.store.view import View

_STARTUP_SECONDS = 300


class _StoppedError(Exception):
    pass


class _Watch:
    """Waits in short steps, and ends the wait on a signal or on the death of a child."""

    def __init__(self) -> None:
        self.children: dict[str, tuple[subprocess.Popen[bytes], Path]] = {}
        self._stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, lambda *_: self._stop.set())

    def pause(self, seconds: float = 0.2) -> None:
        if self._stop.wait(seconds):
            with suppress(OSError):  # after a hang-up there is no terminal
                print("Stopping, which can take some seconds.", flush=True)
            raise _StoppedError
        for name, (process, log) in self.children.items():
            if process.poll() is not None:
                raise RlverdictError(f"The {name} stopped with exit code {process.returncode}; see {log}.")


def serve(service: Service, host: str, port: int) -> None:
    _validate(service)
    environment = {**os.environ, **settings.prefect_defaults()}
    watch = _Watch()
    with suppress(_StoppedError), ExitStack() as stack:
        if api := server.configured_api():
            server.request(api, "/flows/count", {})
        else:
            api = _start_server(stack, watch, environment, host, port)
        _start_runner(stack, watch, environment | {"PREFECT_API_URL": api}, service)
        if service.watch_seconds:
            command, log = ["rlverdict.operate.watcher", json.dumps(asdict(service))], log_file("watcher")
            watch.children["watcher"] = (
                stack.enter_context(child(command, environment | {"PREFECT_API_URL": api}, log)),
                log,
            )
        lines = (
            f"Watching {service.root}: on each job's completion, now, and every {service.interval:g} s.",
            f"UI:    {settings.prefect_setting('PREFECT_UI_URL') or api.removesuffix('/api')}",
            f"Jobs:  PREFECT_API_URL={api} rlverdict notify TRIAL",
            f"Log:   {log_file('runner')}",
            "Ready. Ctrl-C stops it.",
        )
        print(*lines, sep="\n", flush=True)
        while True:
            watch.pause(1)
    print("Stopped.")


def _validate(service: Service) -> None:
    if not re.fullmatch(r"[\w.-]+", service.name):
        raise UsageError("--name may hold only letters, digits, dots, dashes and underscores.")
    if not locations.scheme(service.root) and not os.path.isdir(service.root):
        raise UsageError(f"The root {service.root} does not exist, or is not a folder.")
    store_for(service.root).folders(service.root)  # wrong credentials show now, not at the first event
    if service.policy:
        policy_file.load(service.policy, service.root, View())


def _start_server(stack: ExitStack, watch: _Watch, environment: dict[str, str], host: str, port: int) -> str:
    secret = settings.prefect_setting("PREFECT_SERVER_API_AUTH_STRING")
    if not secret and not server.is_loopback(host):
        raise UsageError(
            f"Whoever can reach a Prefect server can run code through it. To bind to {host},"
            " set PREFECT_SERVER_API_AUTH_STRING."
        )
    if secret:
        environment["PREFECT_API_AUTH_STRING"] = os.environ["PREFECT_API_AUTH_STRING"] = secret
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise UsageError(
            f"Cannot listen on {host}:{port} ({os.strerror(error.errno or 0)}). Choose another with --port."
        ) from None
    reachable = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    api, log = f"http://{reachable}:{port}/api", log_file("server")
    # Relative, so that the UI also works through a tunnel or under another name.
    own = {
        "PREFECT_SERVER_UI_API_URL": settings.prefect_setting("PREFECT_SERVER_UI_API_URL") or "/api",
        "PREFECT_API_URL": api,
    }
    print("Starting Prefect's server.", flush=True)
    with starting_server():
        command = ["prefect", "--no-prompt", "server", "start", "--host", host, "--port", str(port)]
        watch.children["server"] = (stack.enter_context(child(command, environment | own, log)), log)
        for _ in range(_STARTUP_SECONDS * 5):
            watch.pause()
            with suppress(server.ServerError):
                server.request(api, "/flows/count", {})
                return api
        raise RlverdictError(f"Prefect's server did not start; see {log}.")


def _start_runner(stack: ExitStack, watch: _Watch, environment: dict[str, str], service: Service) -> None:
    (reading, writing), log = os.pipe(), log_file("runner")
    stack.callback(os.close, reading)
    stack.callback(os.close, writing)
    command = ["rlverdict.operate.deployments", json.dumps(asdict(service)), str(writing)]
    watch.children["runner"] = (stack.enter_context(child(command, environment, log, [writing])), log)
    while not select.select([reading], [], [], 0)[0]:
        watch.pause()
