"""Globs over the paths in a trial."""

from __future__ import annotations

import re
from functools import lru_cache


@lru_cache(maxsize=64)
def pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    """`*` and `?` stay within a name, `**` crosses folders, and letter case does not matter."""
    wild = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]", "[!": "[^"}

    def translate(match: re.Match[str]) -> str:
        token = match[0]
        if re.fullmatch(r"\[!?(?:0-9|a-z|A-Z|\w)+\]", token):
            return token.replace("[!", wild["[!"])
        return wild.get(token) or re.escape(token)

    token = r"\*\*/|\*\*|\[!?(?:0-9|a-z|A-Z|\w)+\]|."
    choices = [re.sub(token, translate, glob.removeprefix("./"), flags=re.DOTALL) for glob in globs]
    return re.compile(f"(?:{'|'.join(choices) or '(?!)'})(?:\\.gz)?", re.DOTALL | re.IGNORECASE)
