"""The process with which `serve` follows running trials. It makes no flow runs, only events."""

from __future__ import annotations

import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rlverdict.client import server
from rlverdict.model.text import printable
from rlverdict.pipeline.live import alarms
from rlverdict.pipeline.live.poll import Poller
from rlverdict.pipeline.parent import end_with_parent
from rlverdict.pipeline.plan.outputs import OUT_FOLDER
from rlverdict.pipeline.publish import index
from rlverdict.pipeline.publish.announcing import announce
from rlverdict.pipeline.work import Conclusion
from rlverdict.serve.service import Service
from rlverdict.service import sweep
from rlverdict.service.watch import share
from rlverdict.store import locations

_LISTING_SHARE = 0.1  # of the time, at most, goes on listing the root


class Watcher:
    def __init__(self, service: Service, api: str) -> None:
        self._service, self._api = service, api
        self._pollers: dict[str, Poller] = {}
        self._shared: dict[str, Conclusion] = {}
        self._running: set[str] = set()  # at the last listing
        self._next_listing = 0.0
        self._indexed: object = None

    def round(self) -> None:
        if time.monotonic() >= self._next_listing:
            with _logging_errors(self._service.root):
                self._find_running_trials()
        for trial, poller in self._pollers.items():
            with _logging_errors(trial):
                plan, conclusion = poller.poll()
                if conclusion is not self._shared.get(trial):
                    share(plan, conclusion, self._api)
                    self._shared[trial] = conclusion

    def _find_running_trials(self) -> None:
        service, start = self._service, time.monotonic()
        found = sweep.survey(service.root, service.policy, service.quiet_seconds)
        self._next_listing = start + (time.monotonic() - start) / _LISTING_SHARE
        running = {each.request.trial: each for each in found.candidates if each.is_running}
        # Those that are followed keep their place, as reading one anew is what costs.
        ranked = sorted(running, key=lambda trial: (trial not in self._pollers, -running[trial].last_written))
        chosen = ranked[: service.watch_limit]
        self._pollers = {trial: self._pollers.get(trial) or Poller(running[trial].request) for trial in chosen}
        self._shared = {trial: self._shared[trial] for trial in chosen if trial in self._shared}
        unannounced = set(self._running)
        for each in found.candidates:
            with _logging_errors(each.request.trial):
                self._announce_silence(each)
                unannounced.discard(each.request.trial)
        self._running = set(running) | unannounced
        table = sweep.as_found(found)
        states = [(row.trial, row.status) for row in table.rows]
        if running and states != self._indexed:  # each poll brings its own trial's row up to date
            index.publish(table)
            self._indexed = states

    def _announce_silence(self, candidate: sweep.Candidate) -> None:
        """Also where the quiet period ends first, and the sweep takes the trial for finished."""
        trial, modified = candidate.request.trial, candidate.last_written
        silence = time.time() - modified
        fell_quiet = trial in self._running and not candidate.is_running and not candidate.has_ended
        if fell_quiet or (candidate.is_running and silence >= self._service.stalled_seconds):
            out = locations.join(trial, OUT_FOLDER)
            announce(self._api, out, [alarms.of_silence(trial, modified, silence, out, self._service.root)])


@contextmanager
def _logging_errors(subject: str) -> Iterator[None]:
    """One trial, or one outage, must not end the watch over the others."""
    try:
        yield
    except Exception as error:
        logging.getLogger("rlverdict").warning("%s", printable(f"{subject}: {type(error).__name__}: {error}"))


def run(service: Service) -> None:
    end_with_parent(os.getppid())
    logging.basicConfig(format="%(asctime)s %(message)s")
    watcher = Watcher(service, server.configured_api() or server.DEFAULT_API)
    while True:
        watcher.round()
        time.sleep(service.watch_seconds or 60)


if __name__ == "__main__":
    run(Service(**json.loads(sys.argv[1])))
