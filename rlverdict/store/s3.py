"""S3, through s3fs's client. Its file methods are not used: they cache listings and do not all pin."""

from __future__ import annotations

import asyncio
import base64
import hashlib
import os
import re
import threading
from collections import deque
from collections.abc import Coroutine, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Any, ClassVar

import s3fs
from botocore.utils import parse_timestamp

from rlverdict.model.errors import DeniedError, InputsChangedError, TransientStoreError, UsageError, WriteConflictError
from rlverdict.store import locations
from rlverdict.store.base import ANY_VERSION, UNCONDITIONAL, Blob, Entry, Store, bare, is_hidden, refusal
from rlverdict.store.s3_errors import MissingError, UnsupportedError, translate

_RANGE = 8 << 20
_RANGES_AHEAD = 3
_SMALL = 1 << 20
_SMALL_AHEAD = 32
# One dropped request should not cost a 15 GB scan its progress. Longer outages are the task's to retry.
_PAUSES = (0.1, 0.4)
_CHECKSUM_SETTINGS = ("request_checksum_calculation", "response_checksum_validation")
_IN_A_LISTING = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z")
_SPELLINGS = ('"{}"', "{}")


class S3Store(Store):
    _instances: ClassVar[dict[object, S3Store]] = {}
    _lock = threading.Lock()

    def __init__(self) -> None:
        # Several stores reject the checksum headers that botocore sends unless it is told otherwise.
        checksums = {name: "when_required" for name in _CHECKSUM_SETTINGS if f"AWS_{name.upper()}" not in os.environ}
        self._spelling = 0  # of an ETag in a condition: the first of _SPELLINGS that this store has not refused
        self._fs = s3fs.S3FileSystem(
            use_listings_cache=False,
            skip_instance_cache=True,
            config_kwargs={"retries": {"total_max_attempts": 1}, "max_pool_connections": 64, **checksums},
        )
        self._fs.retries = 1
        self._connecting = asyncio.Lock()

    @classmethod
    def shared(cls) -> S3Store:
        """One client for each process and set of AWS settings."""
        key = (os.getpid(), *sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))
        with cls._lock:
            if key not in cls._instances:
                cls._instances[key] = cls()
            return cls._instances[key]

    def walk(self, url: str) -> list[Entry] | None:
        start, entries, exists = len(_prefix(url)), [], "/" not in url[5:]
        try:
            pages = list(self._pages(url))
            if any(_obstacle(item) for page in pages for item in page.get("Contents", [])):
                pages = list(self._pages(url, OptionalObjectAttributes=["RestoreStatus"]))
            for page in pages:
                for item in page.get("Contents", []):
                    exists, path = True, item["Key"][start:]
                    if path and not path.endswith("/") and not is_hidden(path):
                        entries.append(Entry(path, item["Size"], bare(item["ETag"]), _seconds(item), _obstacle(item)))
        except MissingError:
            return None
        return sorted(entries, key=lambda entry: entry.path) if exists else None

    def caveat(self, url: str) -> str | None:
        return UNCONDITIONAL if self._spelling == len(_SPELLINGS) else None

    def is_folder(self, url: str) -> bool:
        with suppress(MissingError):
            return self._first_key(url, _prefix(url)) is not None
        return False

    def folders(self, url: str) -> list[str]:
        start, pages = len(_prefix(url)), self._pages(url, Delimiter="/")
        names = (item["Prefix"][start:-1] for page in pages for item in page.get("CommonPrefixes", []))
        try:
            return sorted(name for name in names if name and not is_hidden(name))
        except MissingError:
            raise UsageError(f"The bucket of {url} does not exist.") from None

    def stat(self, url: str) -> Entry | None:
        if "/" not in url[5:]:
            return None
        try:
            head = self._start(self._request("head_object", url)).result()
        except MissingError:
            return None
        except DeniedError:  # under credentials for one prefix, that is also the answer for a missing key
            if self._first_key(url, url[5:].partition("/")[2]) == url[5:].partition("/")[2]:
                raise
            return None
        return Entry(locations.name(url), head["ContentLength"], bare(head["ETag"]), _seconds(head))

    def open_each(self, folder: str, entries: Iterable[Entry]) -> Iterator[Blob]:
        entries = list(entries)
        small = (self._get(folder, e, e.start) for e in entries if 0 < e.size - e.start <= _SMALL and not e.obstacle)
        with closing(self._in_order(small, _SMALL_AHEAD)) as bodies:
            for entry in entries:
                if entry.obstacle:
                    yield Blob(entry.path, 0, refusal(entry.obstacle))
                    continue
                if 0 < entry.size - entry.start <= _SMALL:
                    yield Blob(entry.path, entry.size, iter([next(bodies)]))
                    continue
                ranges = (self._get(folder, entry, start) for start in range(entry.start, entry.size, _RANGE))
                with closing(self._in_order(ranges, _RANGES_AHEAD)) as parts:
                    yield Blob(entry.path, entry.size, parts)

    def write(self, url: str, data: bytes, replacing: str | None = ANY_VERSION) -> None:
        if replacing != ANY_VERSION:
            for place in range(self._spelling, len(_SPELLINGS)):
                condition = {"IfMatch": _SPELLINGS[place].format(replacing)} if replacing else {"IfNoneMatch": "*"}
                try:
                    self._start(self._put(url, data, **condition)).result()
                    self._spelling = place
                    return
                except (WriteConflictError, UnsupportedError, MissingError):
                    # If the version is still the one that was named, it is the condition that the store refuses.
                    self._expect(url, replacing)
            self._expect(url, replacing)
        self._start(self._put(url, data)).result()
        self._spelling = self._spelling if replacing == ANY_VERSION else len(_SPELLINGS)

    def read_all(self, urls: Sequence[str], limit: int) -> Iterator[bytes | None]:
        async def get(url: str) -> bytes | None:
            with suppress(MissingError):
                body: bytes = (await self._request("get_object", url, Range=f"bytes=0-{limit}"))["Body"]
                return body if len(body) <= limit else None
            return None

        return self._in_order(map(get, urls), _SMALL_AHEAD)

    def write_all(self, folder: str, files: Mapping[str, bytes]) -> None:
        puts = (self._put(locations.join(folder, path), data) for path, data in files.items())
        deque(self._in_order(puts, _SMALL_AHEAD), maxlen=0)

    def remove(self, url: str) -> None:
        self._start(self._request("delete_object", url)).result()

    def _expect(self, url: str, version: str | None) -> None:
        if (now.version if (now := self.stat(url)) else None) != version:
            raise WriteConflictError(f"Another check wrote {url} first.")

    def _first_key(self, url: str, prefix: str) -> str | None:
        page = self._start(self._request("list_objects_v2", url, Prefix=prefix, MaxKeys=1)).result()
        return next((item["Key"] for item in page.get("Contents", [])), None)

    def _pages(self, url: str, **options: Any) -> Iterator[dict[str, Any]]:
        while True:
            page = self._start(self._request("list_objects_v2", url, **options)).result()
            yield page
            if not page.get("IsTruncated"):
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

    async def _get(self, folder: str, entry: Entry, start: int) -> bytes:
        url, end = locations.join(folder, entry.path), min(start + _RANGE, entry.size)
        reply = None
        with suppress(MissingError):
            reply = await self._request("get_object", url, Range=f"bytes={start}-{end - 1}")
        # The reply's own ETag is compared, as not every store understands If-Match.
        if reply is None or entry.version.lower() not in (ANY_VERSION, bare(reply.get("ETag")).lower()):
            raise InputsChangedError(f"{url} was replaced or removed while it was being read.")
        body: bytes = reply["Body"]
        if len(body) != end - start:
            raise TransientStoreError(f"{url} came back with {len(body)} bytes in place of {end - start}.")
        return body

    async def _put(self, url: str, data: bytes, **options: str) -> None:
        if url.endswith(".html"):  # so that a browser shows it
            options["ContentType"] = "text/html; charset=utf-8"
        checksum = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()  # for Object Lock
        await self._request("put_object", url, Body=data, ContentMD5=checksum, **options)

    async def _request(self, method: str, url: str, **options: Any) -> dict[str, Any]:
        bucket, _, key = url[5:].partition("/")
        options = ({"Prefix": _prefix(url)} if method == "list_objects_v2" else {"Key": key}) | options
        pauses = iter(_PAUSES)
        while True:
            try:
                client = await self._client()
                shape = client.meta.service_model.operation_model(client.meta.method_to_api_mapping[method]).input_shape
                # s3fs adds these settings, such as a key for encryption, only to its own calls.
                settings = {**self._fs.s3_additional_kwargs, **self._fs.req_kw}
                taken = {name: value for name, value in settings.items() if name in shape.members}
                reply: dict[str, Any] = await getattr(client, method)(Bucket=bucket, **taken | options)
                if stream := reply.get("Body"):
                    async with stream:
                        reply["Body"] = await stream.read()
                return reply
            except Exception as error:
                translated = translate(error, url)
            if type(translated) is not TransientStoreError or (pause := next(pauses, None)) is None:
                raise translated
            await asyncio.sleep(pause)

    async def _client(self) -> Any:
        async with self._connecting:
            client = await self._fs.set_session()
            self._fs.session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_moment)
        return client

    def _start(self, request: Coroutine[Any, Any, Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(request, self._fs.loop)

    def _in_order(self, requests: Iterator[Coroutine[Any, Any, Any]], ahead: int) -> Generator[Any]:
        running = deque(map(self._start, islice(requests, ahead)))
        try:
            while running:
                result = running.popleft().result()
                running.extend(map(self._start, islice(requests, 1)))
                yield result
        finally:
            for future in running:
                future.cancel()


def _prefix(url: str) -> str:
    key = url[5:].partition("/")[2]
    return f"{key}/" if key else ""


def _obstacle(item: dict[str, Any]) -> str | None:
    restored = item.get("RestoreStatus", {})
    is_archived = item.get("StorageClass") in ("GLACIER", "DEEP_ARCHIVE") and "RestoreExpiryDate" not in restored
    return "it is archived; restore it first" if is_archived else None


@lru_cache(maxsize=4096)
def _moment(text: str) -> datetime:
    """botocore's own parser takes a tenth of the time that a dump of small files takes to fetch."""
    moment: datetime = datetime.fromisoformat(text) if _IN_A_LISTING.fullmatch(str(text)) else parse_timestamp(text)
    return moment


def _seconds(item: dict[str, Any]) -> float:
    return float(int(item["LastModified"].timestamp()))  # HEAD gives no fraction, though a listing may
