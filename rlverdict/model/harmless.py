"""Which settings may be published: numbers, flags, and the text that is known to be harmless."""

from __future__ import annotations

import json
import re
from contextlib import suppress

from rlverdict.model.secrets import scrubbed

# The last words of the keys whose text names a method, a model, a data set or a version.
_KNOWN = re.compile(
    r"(^|_)(dtype|precision|type|mode|strategy|backend|engine|estimator|optim(izer)?|scheduler|schedule|style|method|level"
    r"|algo(rithm)?|loss|implementation|impl|format|device|modules|architectures|quantization|bias|manager|logger|report_to"
    r"|scale_rewards|rollout_is|activation|act|version|revision|commit|split|task|model|pretrain|checkpoint|tokenizer|template"
    r"|dataset|data|(train|val|eval|test)_files?|name_or_path|deepspeed|reward_funcs|cache|resume|(output|logging|log|save|local)_dir"
    r"|(model|data|dataset|tokenizer|actor|ref|critic|adapter)_(path|name|id)"
    r"|(experiment|exp|project|run|trial|rollout|optimizer|estimator|function|scheduler)_name)$|^(packages|commit)_"
)
# Under these, even a number or a known word is somebody's credential.
_PRIVATE = re.compile(
    r"secret|passw|passphrase|passcode|credential|apikey|(^|_)(pw|pwd|pass|pin|auth|env_?vars|environ|headers?|(api|access)_(key|token))(_\d+)?(_|$)"
)
_A_COUNT_OF_PASSES = re.compile(r"pass_(at|k|\d|rate)|(forward|backward|per)_pass")
_PLAIN = re.compile(r"((s3|gs|hdfs|hf)://)?[\w./~+-]{0,200}", re.ASCII)
_DIGEST = re.compile(r"(^|/snapshots/)[0-9a-f]{40}\b")  # of a commit, or of a model from the Hub
_WORDS = {"", "auto", "none", "null", "true", "false", "nan", "inf", "-inf", "[]"}


def words_of(key: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower())


def is_harmless(key: str, value: object) -> bool:
    """A list is given as its JSON text."""
    if value is None or isinstance(value, bool):
        return True
    name = "_".join(words_of(key))
    if _PRIVATE.search(_A_COUNT_OF_PASSES.sub("", name)) and not name.startswith("packages_"):
        return False
    if not isinstance(value, str) or value.lower() in _WORDS:
        return True
    if value.startswith("["):
        with suppress(ValueError, RecursionError):
            return all(not isinstance(each, list | dict) and is_harmless(key, each) for each in json.loads(value))
    if not _KNOWN.search(name) or not _PLAIN.fullmatch(value):
        return False
    rest = _DIGEST.sub("", value) if "/" in value or re.search("commit|revision", name) else value
    return scrubbed(rest) == rest


def is_a_plain_key(key: str) -> bool:
    """A mapping may be keyed by anything, an address with its password too."""
    return bool(re.fullmatch(r"[\w./ +-]{1,200}", key)) and scrubbed(key) == key
