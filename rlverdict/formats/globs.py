"""Globs over the paths in a trial."""

from __future__ import annotations

import re
from functools import lru_cache

from fsspec.utils import glob_translate

from rlverdict.model.errors import UsageError

PACKED = r"(?:\.gz|\.xz|\.bz2)?"


@lru_cache(maxsize=64)
def pattern(globs: tuple[str, ...], packed: bool = True) -> re.Pattern[str]:
    """`*` and `?` stay within a name, `**` crosses folders, and letter case does not matter."""
    choices = map(_translated, globs)
    return re.compile(f"(?:{'|'.join(choices) or '(?!)'}){PACKED if packed else ''}", re.DOTALL | re.IGNORECASE)


def _translated(glob: str) -> str:
    try:
        return str(glob_translate(glob.removeprefix("./"))).removesuffix(r"\Z")
    except ValueError:
        raise UsageError(f"In the glob {glob}, write ** as a whole folder: **/*.csv.") from None
