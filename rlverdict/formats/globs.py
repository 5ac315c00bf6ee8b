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
    try:
        choices = [glob_translate(glob.removeprefix("./")).removesuffix(r"\Z") for glob in globs]
    except ValueError:
        raise UsageError(
            f"In the glob {max(globs, key=lambda g: '**' in g)}, write ** as a whole folder: **/*.csv."
        ) from None
    return re.compile(f"(?:{'|'.join(choices) or '(?!)'}){PACKED if packed else ''}", re.DOTALL | re.IGNORECASE)
