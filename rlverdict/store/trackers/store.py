"""A tracker as a store that can only be read. A run is a folder with one file, which is fetched when it is opened."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module

from rlverdict.model.errors import InputsChangedError, RlverdictError, UnreadableError, UsageError
from rlverdict.model.phrases import listed
from rlverdict.model.secrets import echoed
from rlverdict.store import locations
from rlverdict.store.base import ANY_VERSION, Blob, Entry, Store
from rlverdict.store.digest import digest
from rlverdict.store.foreign_errors import translated
from rlverdict.store.trackers.run import TrackedRun, Tracker

ENDING = ".tracked"


class TrackerStore(Store):
    def walk(self, url: str) -> list[Entry] | None:
        with _asking(url) as tracker:
            if tracker.is_a_run(url):
                return _entries(run, "") if (run := tracker.run(url)) else None
            if (runs := tracker.runs(url)) is None:
                return None
        return sorted((entry for run in runs for entry in _entries(run, f"{run.id}/")), key=lambda entry: entry.path)

    def folders(self, url: str) -> list[str]:
        return sorted({entry.path.partition("/")[0] for entry in self.walk(url) or () if "/" in entry.path})

    def stat(self, url: str) -> Entry | None:
        return None

    def open_each(self, folder: str, entries: Iterable[Entry]) -> Iterator[Blob]:
        for entry in entries:
            yield Blob(entry.path, entry.size, _lines(locations.join(folder, entry.path).rpartition("/")[0], entry))

    def write(self, url: str, data: bytes, replacing: str | None = ANY_VERSION) -> None:
        raise UsageError(f"Nothing is written to a tracker, so not to {url}.")

    def remove(self, url: str) -> None:
        self.write(url, b"")


def address_of(url: str, wanted: str | None) -> str:
    """Of one run: the one that `url` names, or else the one in it that has this name or id."""
    with _asking(url) as tracker:
        if tracker.is_a_run(url) and wanted is None:
            return url
        runs = tracker.runs(url)
    if runs is None:
        raise UsageError(f"{url} does not exist, or is neither a project nor an experiment.")
    chosen = [run for run in runs if wanted in (run.id, run.name)]
    if len(chosen) == 1:
        return chosen[0].url
    some = listed((f"{echoed(run.name, 60)} ({run.id})" for run in chosen or runs), 20)
    raise UsageError(f"Name one run of {url} with --run, or check all with `rlverdict sweep`. It has {some or 'none'}.")


def _entries(run: TrackedRun, folder: str) -> list[Entry]:
    """The file is named for the run. Its size is not known beforehand."""
    name = echoed(run.name, 100).replace("/", "-").lstrip(".")
    history = Entry(f"{folder}{name}{ENDING}", 1, _version(run), run.modified)
    return [history] if run.is_running else [history, Entry(f"{folder}_SUCCESS", 0, "", run.modified)]


def _version(run: TrackedRun) -> str:
    return digest(run.status, repr(run.progress()))


def _lines(url: str, entry: Entry) -> Iterator[bytes]:
    """JSON: what is known of the run, and then its rows. Of a running one, more rows than were listed do no harm."""
    with _asking(url) as tracker:
        run = tracker.run(url)
        if run is None or not (run.is_running or entry.version in (ANY_VERSION, _version(run))):
            raise InputsChangedError(f"{url} changed while it was being read.")
        about = {"tracker": tracker.name, "id": run.id, "status": run.status, "settings": run.settings()}
        yield f"{json.dumps(about, default=str)}\n".encode()
        for row in run.history():
            yield f"{json.dumps(row)}\n".encode()


@contextmanager
def _asking(url: str) -> Iterator[Tracker]:
    name = locations.scheme(url).partition("+")[0]
    try:
        tracker: Tracker = import_module(f"rlverdict.store.trackers.{name}_client").TRACKER
    except ImportError:
        raise UsageError(f"{url} needs the tracker's own client: pip install 'rlverdict[{name}]'.") from None
    try:
        yield tracker
    except (RlverdictError, UnreadableError):
        raise
    except Exception as error:
        raise translated(error, url) from None
