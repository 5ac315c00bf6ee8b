"""The release number, and a digest of the code that cache keys and fingerprints include."""

from __future__ import annotations

import hashlib
import os
from functools import cache
from pathlib import Path

VERSION = "0.1.0"


@cache
def code_digest() -> str:
    """Changes with any source file, so that an edited helper never serves a stale result."""
    package = Path(__file__).parent
    paths = [
        Path(folder, name)
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if name.endswith((".py", ".j2", ".css"))
    ]
    total = hashlib.sha256()
    for path in sorted(paths):
        total.update(path.relative_to(package).as_posix().encode() + b"\0" + path.read_bytes())
    return total.hexdigest()[:16]
