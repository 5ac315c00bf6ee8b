"""Settings in YAML: AReaL's, Hydra's, Lightning's and W&B's. No tag is constructed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count

import yaml

from rlverdict.formats import text
from rlverdict.formats.config.printed import literal
from rlverdict.formats.reading import Reading
from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_NODES, _DEPTH = 20_000, 12  # so that aliases cannot multiply
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read(blob: Blob, reading: Reading) -> None:
    add(composed(text.decoded(text.whole(blob, limits.SETTINGS_BYTES))), blob.path, reading)


def composed(source: str) -> yaml.Node | None:
    try:
        node: yaml.Node | None = yaml.compose(source, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError, OverflowError, ValueError) as error:
        # The parser's message quotes the file, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        raise UnreadableError("it is not valid YAML", mark.line + 1 if mark else None) from None
    return node


def add(root: yaml.Node | None, path: str, reading: Reading) -> None:
    if isinstance(settings := _plain(root, 0, count()), dict):
        if re.search(r"(^|/)files/config\.yaml$", path):  # W&B wraps each value
            settings = {k: v.get("value") for k, v in settings.items() if isinstance(v, dict) and k != "_wandb"}
        reading.add_settings(path, "YAML", settings)


def _plain(node: yaml.Node | None, depth: int, visited: Iterator[int]) -> object:
    if node is None or next(visited) > _NODES or depth > _DEPTH or node.tag.endswith(":null"):
        return None
    if isinstance(node, yaml.MappingNode):
        pairs = ((key.value, value) for key, value in node.value[:_NODES] if isinstance(key.value, str))
        return {name: _plain(value, depth + 1, visited) for name, value in pairs}
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, depth + 1, visited) for item in node.value[:64]]
    if node.tag.endswith(":bool"):
        return _TRUTH.get(node.value.lower())
    return node.value if getattr(node, "style", None) else literal(node.value)
