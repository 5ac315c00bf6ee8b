"""Digests for cache keys and fingerprints, and names that Prefect accepts as keys."""

from __future__ import annotations

import hashlib
import json
import re


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, separators=(",", ":")).encode()).hexdigest()[:32]


def slug(url: str) -> str:
    """Readable, and different for `a_b` and `a.b`, or for one trial's name in two buckets."""
    readable = re.sub(r"[^a-z0-9]+", "-", "-".join(url.lower().split("/")[-2:]))[-80:].strip("-")
    return f"{readable}-{digest(url)[:8]}".lstrip("-")
