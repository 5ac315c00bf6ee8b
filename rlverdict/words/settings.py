"""A nested configuration as flat, short values, without anything that looks like a secret."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping

from rlverdict.words.text import printable, shorten

Value = str | int | float | bool | None
MOST = 3000
_DEPTH, _WIDTH, _ITEMS = 12, 200, 64
_SECRET_WORDS = re.compile(r"secret|passw|passphrase|credential|apikey|accesskey|webhook|cookie|bearer")
_SECRET_WHOLE_WORDS = {"auth", "authorization", "pwd", "pass", "dsn", "sas", "pat", "signature", "header", "headers"}
# What may stand before "token" or "key" in the name of an ordinary setting.
_HARMLESS = re.compile(
    r"eos|bos|pad|unk|sep|cls|mask|stop|end|start|image|video|per|max|special|prompt|reward|input|label|text"
    r"|metadata|response|fn|tool|data|answer|source|loss|metric|sort|group"
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]*:[^\s]*@|://[\w-]{16,}@|\?[^\s]*=|-----BEGIN|hooks\.[\w.]+/"
    r"|\b(hf_|sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|wandb_v\d|pnu_|AKIA|ASIA|AIza|eyJ)[\w-]{10,}"
    r"|(?i:(?:secret|passw\w*|token|key|auth\w*|credentials?)[\"']?\s*[=:]\s*\S|\b(bearer|basic) \S{8}"
    r"|--[\w-]*(?:secret|passw\w*|token|key)[\"',\s])"
)
_RANDOM = re.compile(r"[0-9a-f]{32,}|(?=\w*[a-z])(?=\w*[A-Z])(?=\w*\d)[A-Za-z0-9]{24,}")
_DIGESTS = {"commit", "sha", "revision", "hash"}


def flattened(settings: Mapping[object, object], prefix: str = "") -> dict[str, Value]:
    found: dict[str, Value] = {}
    for visited, (key, value) in enumerate(_leaves(settings, prefix, 0)):
        if visited >= MOST:
            break
        if not _is_secret(key, value):
            found[shorten(printable(key), _WIDTH)] = (
                shorten(printable(value), _WIDTH) if isinstance(value, str) else value
            )
    return found


def words_of(key: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower())


def _leaves(value: object, key: str, depth: int) -> Iterator[tuple[str, Value]]:
    if isinstance(value, Mapping) and value and depth < _DEPTH:
        if value.keys() == {"name", "value"}:  # as a list of environment variables has them
            value = {value["name"] if isinstance(value["name"], str) else "": value["value"]}
        for name, inner in value.items():
            yield from _leaves(inner, f"{key}.{name}" if key else str(name), depth + 1)
    elif isinstance(value, list | tuple) and not all(map(_is_scalar, value[:_ITEMS])) and depth < _DEPTH:
        yield from _leaves(dict(enumerate(value[:_ITEMS])), key, depth + 1)
    elif isinstance(value, list | tuple):
        yield key, json.dumps([_scalar(each) for each in value[:_ITEMS]], ensure_ascii=False)
    else:
        yield key, _scalar(value)


def _is_scalar(value: object) -> bool:
    return not isinstance(value, Mapping | list | tuple)


def _scalar(value: object) -> Value:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, int) and not isinstance(value, bool):
        return value if abs(value) < 2**63 else "a very large number"
    return value if value is None or isinstance(value, str | bool) else None


def _is_secret(key: str, value: Value) -> bool:
    if value is None or isinstance(value, bool):
        return False
    words = words_of(key)
    if _SECRET_WORDS.search("".join(words)) or (isinstance(value, str) and _SECRET_WHOLE_WORDS.intersection(words)):
        return True
    if not isinstance(value, str):
        return False
    pairs = zip(["", *words], words, strict=False)
    if any(word.endswith(("token", "key", "keys")) and not _HARMLESS.fullmatch(before) for before, word in pairs):
        return True
    head = value[: 4 * _WIDTH]
    return bool(_SECRET_VALUE.search(head) or (_RANDOM.search(head) and not _DIGESTS.intersection(words)))
