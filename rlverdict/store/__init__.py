"""Listing, pinned reads and atomic writes, on a local disk, S3 or any other fsspec file system."""

from __future__ import annotations

from rlverdict.store import addresses, locations
from rlverdict.store.base import ANY_VERSION, Blob, Entry, Store

__all__ = ["ANY_VERSION", "Blob", "Entry", "Store", "locations", "store_for"]


def store_for(url: str) -> Store:
    scheme = locations.scheme(url)
    if not scheme:
        from rlverdict.store.local import LocalStore

        return LocalStore()
    if scheme == "s3":
        from rlverdict.store.s3 import S3Store

        return S3Store.shared()
    if scheme in addresses.SCHEMES:
        from rlverdict.store.trackers.store import TrackerStore

        return TrackerStore()
    from rlverdict.store.other import FsspecStore

    return FsspecStore(scheme)
