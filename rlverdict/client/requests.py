"""A job's request for a check, kept in its trial until a verdict answers it, so that no lost event can lose it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from rlverdict.model.errors import InputsChangedError, UnreadableError, UsageError
from rlverdict.store import locations, store_for
from rlverdict.store.view import View

# Each request is a file of its own, so that answering one never removes another. The names sort by time.
PATH = re.compile(rf"{locations.OUT_FOLDER}/requests/\d{{8}}T\d{{12}}-[0-9a-f-]{{36}}\.json")
_BYTES = 1 << 20


class _Content(msgspec.Struct):
    baselines: list[str]


class StoredRequest(NamedTuple):
    url: str
    baselines: tuple[str, ...]


def record(trial: str, baselines: Sequence[str], asked: datetime, identity: str) -> str | None:
    """Only in a folder that exists: a mistyped trial must not come into being. Returns where."""
    if (store := store_for(trial)).is_folder(trial):
        path = f"{locations.OUT_FOLDER}/requests/{asked.astimezone(UTC):%Y%m%dT%H%M%S%f}-{identity}.json"
        store.write(locations.join(trial, path), msgspec.json.encode(_Content(list(baselines))))
        return locations.join(trial, path)
    return None


def record_within(root: str, trial: object, baseline: object, asked: datetime, identity: str) -> str | None:
    """Of an event or a flow run, which may name anything. What the flow will refuse is not stored."""
    given = [trial, *(baseline if isinstance(baseline, list) else [baseline] if baseline else [])]
    with suppress(UsageError):
        urls = [locations.normal(each) for each in given if isinstance(each, str)]
        if len(urls) == len(given) and all(locations.is_inside(url, root) for url in urls):
            return record(urls[0], urls[1:], asked, identity)
    return None


def unanswered(trial: str, paths: Iterable[str], view: View) -> list[StoredRequest]:
    """Oldest first. `paths` are the trial's files."""
    found = []
    for url in (locations.join(trial, path) for path in sorted(filter(PATH.fullmatch, paths))):
        try:
            if (data := view.read(url, _BYTES)) is not None:
                baselines = msgspec.json.decode(data, type=_Content).baselines
                found.append(StoredRequest(url, tuple(dict.fromkeys(map(locations.normal, baselines)))))
        except InputsChangedError:  # it has just been answered
            continue
        except (UnreadableError, msgspec.MsgspecError) as error:
            raise UsageError(f"The request {url} cannot be read ({error}). Remove it, and notify again.") from None
    return found


def answered_by(requests: Sequence[StoredRequest], baselines: tuple[str, ...]) -> tuple[str, ...]:
    """A check answers the requests for its baselines or for none, and those that they replaced."""
    last = max((place for place, each in enumerate(requests) if baselines and each.baselines == baselines), default=-1)
    return tuple(each.url for place, each in enumerate(requests) if place <= last or not each.baselines)
