"""Users' text without the credentials and e-mail addresses in it. All that is quoted from a trial passes here."""

from __future__ import annotations

import re

from rlverdict.model.text import shorten

HIDDEN = "(hidden)"
_NAME = (
    r"(?:secret|passw(?:or)?d|passphrase|credential|api[-_ ]?key|access[-_]?key|private[-_]?key|authorization|cookie)s?"
)
_NAME_OF_A_VARIABLE = (
    r"(?:[_-](?:token|key|pw|pwd|pass|pat|auth|dsn|sas)(?![a-z])|(?-i:\b(?:TOKEN|KEY|PW|PWD|PASS)(?![A-Za-z])))"
)
_VALUE = r"""(?:"[^"\n]{1,400}"|'[^'\n]{1,400}'|(?:Bearer |Basic )?[^\s"']\S*)"""
# Each hides its whole match, or what follows its first group.
_CREDENTIALS = tuple(
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"()-----BEGIN [A-Z ]*KEY-----(?s:.*?)(?:-----END [A-Z ]*-----|\Z)",
        r"(://)[^\s/]{0,200}[:@][^\s]{0,200}(?=@)|(://)[^\s/@]{1,200}(?=@)",
        r"(://[^\s?]{1,400}\?)\S+",
        r"(://(?:hooks\.[\w.]+|\S{1,200}?/webhooks?\w*)/)\S+",
        rf"((?:{_NAME}|{_NAME_OF_A_VARIABLE})[\w-]{{0,40}}\\?[\"']?\s?[=:]\s?)(?!\d{{1,5}}\b){_VALUE}",
        rf"((?:{_NAME} is|\blogin|\bbearer|(?<![\w-])-u|--user|--[\w-]{{0,40}}(?:{_NAME}|token|key)) +)"
        rf"(?=\S*[\d:_-]|\S{{12}}){_VALUE}",
        r"(\b(?:mysql\w*|redis-cli)\b[^\n]{0,200}?\s-(?-i:p|a ))\S+",
        r"""(\btoken\s?=\s?["'])(?=[^"'\s]{0,200}\d)[\w.+/=-]{6,}""",
        r"(\bCommand [\"']\[?[\"']?[\w./-]{1,100}[\"']?,? ).{1,2000}?(?=[\"'] (?:returned|died|timed)|$)",
        # A word of letters and digits, soon after a word that announces a credential.
        rf"((?:{_NAME}|\b(?:login|auth|pwd|token|sshpass)\b|(?<![\w-])-[up])[^\n]{{0,30}}?)"
        r"(?<![A-Za-z0-9])(?=[^\s'\",;)]{0,60}\d)(?=[^\s'\",;)]{0,60}[a-z]{3})[A-Za-z0-9][^\s'\",;)]{5,}",
        r"()(?<![\w-])(?-i:hf_(?![a-z]+_)|sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|wandb_v\d|pnu_|AKIA|ASIA|AIza|eyJ)[\w.-]{10,}",
        r"()(?<![\w.+%:-])[\w.+%:-]{1,200}@[a-z][\w-]*(?:\.[\w-]+)*\.[a-z]{2,}\b(?!\()",
    )
)
_RANDOM = re.compile(
    r"[0-9a-f]{32,}|(?<![A-Za-z0-9+])(?=[A-Za-z0-9+]{0,99}\d)(?=[a-z0-9+]{0,99}[A-Z])[A-Za-z0-9+]{24,}"
)


def without_credentials(text: str) -> str:
    for pattern in _CREDENTIALS:
        text = pattern.sub(lambda match: (match[match.lastindex or 0] or "") + HIDDEN, text)
    return text


def scrubbed(text: str) -> str:
    """Also without long random words. A checksum or a run's id is one, so this is not for the tool's own sentences."""
    return _RANDOM.sub(lambda match: match[0] if match[0].isdecimal() else HIDDEN, without_credentials(text))


def echoed(text: str, width: int = 200) -> str:
    """For a message. It is cut after it is scrubbed, since half a key is not known for one."""
    return shorten(scrubbed(text[: width + 2000]), width)
