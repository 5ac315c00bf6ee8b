"""Whether a setting looks like a secret, by its name or by its value."""

from __future__ import annotations

import re

_ANYWHERE = re.compile(r"secret|passw|passphrase|credential|apikey|accesskey|webhook|cookie|bearer")
_WORDS = {"auth", "authorization", "pwd", "creds", "dsn", "sas", "pat", "signature", "header", "headers"}
_TOKEN = re.compile(r"\w*(token|key)s?")
_OF_A_SERVICE = {"api", "access", "hf", "hub", "wandb", "github", "gitlab", "session", "refresh", "private", "ssh"}
# What may stand before "token", "key" or "pass" in the name of an ordinary setting.
_HARMLESS = re.compile(
    r"eos|bos|pad|unk|sep|cls|mask|stop|end|start|image|video|per|max|min|new|num|batched|total|special|think|prompt"
    r"|reward|input|label|text|metadata|response|completion|fn|tool|data|answer|question|truth|source|loss|metric|sort"
    r"|group|forward|backward"
)
_VALUE = re.compile(
    r"://[^/\s]*:[^\s]*@|://[\w-]{16,}@|\?[^\s?]*=|-----BEGIN|hooks\.[\w.]+/|/webhooks?/|\bBasic \S*[A-Z\d=]"
    r"|\b(hf_(?![a-z]+_)|sk-|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|wandb_v\d|pnu_|AKIA|ASIA|AIza|eyJ)[\w-]{10,}"
    r"|(?i:(?:secret|passw\w*|pwd|token|key|auth\w*|credentials?)[\"']?\s*[=:]\s*\S|\bbearer \S{8}"
    r"|(?<![\w-])--[\w-]*(?:secret|passw\w*|token|key)[\"',\s])"
)
_RANDOM = re.compile(r"[0-9a-f]{32,}|(?<![A-Za-z0-9])(?=\w*[a-z])(?=\w*[A-Z])(?=\w*\d)[A-Za-z0-9]{24,}")
_SNAPSHOT = re.compile(r"/snapshots/[0-9a-f]{40}")  # of a model from the Hub
_DIGESTS = {"commit", "sha", "revision", "hash"}
_LOOKED_AT = 800  # characters; more than is ever kept


def words_of(key: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower())


def is_secret(key: str, value: object) -> bool:
    if value is None or isinstance(value, bool):
        return False
    if not isinstance(value, str):
        return bool(_ANYWHERE.search("".join(words_of(key))))
    return names_a_secret(key) or holds_a_secret(value, may_be_a_digest=not _DIGESTS.isdisjoint(words_of(key)))


def names_a_secret(key: str) -> bool:
    if _ANYWHERE.search("".join(words_of(key))) or _WORDS.intersection(words_of(key)):
        return True
    for part in key.split("."):
        words = [word for word in words_of(part) if not word.isdigit()]
        for place, word in enumerate(words):
            before, is_last = words[place - 1] if place else "", place == len(words) - 1
            if (_TOKEN.fullmatch(word) or word == "pass") and (
                before in _OF_A_SERVICE or (is_last and not _HARMLESS.fullmatch(before))
            ):
                return True
    return False


def holds_a_secret(text: str, may_be_a_digest: bool = False) -> bool:
    head = _SNAPSHOT.sub("", text[:_LOOKED_AT])
    return bool(_VALUE.search(head) or (not may_be_a_digest and _RANDOM.search(head)))
