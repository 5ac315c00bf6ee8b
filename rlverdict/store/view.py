"""The few small reads that planning needs, answered live or from one listing of a whole root."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from contextlib import suppress

from rlverdict.model.errors import InputsChangedError, UnreadableError
from rlverdict.store import Entry, locations, store_for


class View:
    def walk(self, url: str) -> list[Entry] | None:
        return store_for(url).walk(url)

    def folders(self, url: str) -> list[str]:
        return store_for(url).folders(url)

    def stat(self, url: str) -> Entry | None:
        return store_for(url).stat(url)

    def has(self, url: str) -> bool:
        return self.stat(url) is not None

    def read(self, url: str, limit: int) -> bytes | None:
        return store_for(url).read(url, limit)


class ListedView(View):
    """Lets a sweep plan a thousand trials with one listing. Outside the root it is live."""

    def __init__(self, root: str, entries: list[Entry]) -> None:
        self._root, self._entries = root, entries
        self._paths = [entry.path for entry in entries]
        self._contents: dict[str, bytes | None] = {}
        self._folders: dict[str, list[str]] = {}
        self._outside: dict[str, list[Entry] | None] = {}

    def prefetch(self, urls: Iterable[str], limit: int) -> None:
        """Fetch these files side by side. One that this fails on is read, and reported, when it is needed."""
        entries = [entry for url in urls if (entry := self._find(url)) and entry.size <= limit]
        with suppress(InputsChangedError, UnreadableError):
            for blob in store_for(self._root).open_each(self._root, entries):
                self._contents[locations.join(self._root, blob.path)] = b"".join(blob.chunks)

    def walk(self, url: str) -> list[Entry] | None:
        if not locations.scheme(url):
            return super().walk(url)  # which links are followed depends on where the listing starts
        if locations.relative(url, self._root) is None:
            if url not in self._outside:
                self._outside[url] = super().walk(url)
            return self._outside[url]
        return self.below(url) or super().walk(url)

    def below(self, url: str) -> list[Entry]:
        """The files of a folder under the root, as the root's listing has them."""
        path = locations.relative(url, self._root) or ""
        first, end = bisect_left(self._paths, path + "/"), bisect_left(self._paths, path + "0")
        return [Entry(e.path[len(path) + 1 :], e.size, e.version, e.modified) for e in self._entries[first:end]]

    def folders(self, url: str) -> list[str]:
        if url not in self._folders:
            self._folders[url] = super().folders(url)
        return self._folders[url]

    def read(self, url: str, limit: int) -> bytes | None:
        if url not in self._contents:
            absent = locations.relative(url, self._root) is not None and not self._find(url)
            self._contents[url] = None if absent else super().read(url, limit)
        return self._contents[url]

    def has(self, url: str) -> bool:
        return self._find(url) is not None or super().has(url)

    def _find(self, url: str) -> Entry | None:
        path = locations.relative(url, self._root) or ""
        place = bisect_left(self._paths, path)
        return self._entries[place] if self._paths[place : place + 1] == [path] else None
