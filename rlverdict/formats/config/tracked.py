"""The settings that TensorBoard's and W&B's records hold."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any

from rlverdict.formats import json_text
from rlverdict.formats.config.printed import literal
from rlverdict.formats.metrics.protobuf import DAMAGE, Fields, as_bytes, double, fields_of, integer, messages, string
from rlverdict.model.errors import UnreadableError

_WHOLE = {"args": "", "config": "", "hparams": "", "model_config": "model."}  # tags whose text is a JSON object
_ONE_WORD = re.compile(r"\S{1,80}")


def of_summary(value: Fields) -> dict[str, Any]:
    """Of a value at step 0 that is no scalar. Longer texts may be samples, and are left alone."""
    with suppress(UnreadableError, *DAMAGE):
        for plugin in (plugin for metadata in messages(value, 9) for plugin in messages(metadata, 1)):
            if string(plugin, 1) == "hparams":
                starts = messages(fields_of(as_bytes(plugin[2][-1])), 3) if 2 in plugin else []
                return {
                    string(pair, 1): _hparam(each)
                    for start in starts
                    for pair in messages(start, 1)
                    for each in messages(pair, 2)
                }
        tag, text = (
            string(value, 1).removesuffix("/text_summary"),
            "".join(string(each, 8) for each in messages(value, 8)),
        )
        if tag in _WHOLE and isinstance(found := json_text.parse(text.encode()), dict):
            return {f"{_WHOLE[tag]}{name}": each for name, each in found.items()}
        if tag.isidentifier() and _ONE_WORD.fullmatch(text):
            return {tag: literal(text)}
    return {}


def _hparam(value: Fields) -> object:
    return string(value, 3) if 3 in value else bool(integer(value, 4)) if 4 in value else double(value, 2)


def of_wandb_record(record: Fields) -> dict[str, Any]:
    found: dict[str, Any] = {}
    with suppress(UnreadableError, *DAMAGE):
        runs = messages(record, 17)
        for commit in filter(None, (string(git, 2) for run in runs for git in messages(run, 21))):
            found["commit"] = commit
        for config in (*messages(record, 5), *(config for run in runs for config in messages(run, 4))):
            for item in messages(config, 1):
                name = ".".join(as_bytes(part).decode(errors="replace") for part in item.get(2, [])) or string(item, 1)
                if 16 in item and not name.startswith("_"):
                    found[name] = json_text.parse(as_bytes(item[16][-1]))
    return found
