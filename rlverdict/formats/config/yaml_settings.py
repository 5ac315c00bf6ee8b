"""Settings in YAML: AReaL's, Hydra's, Lightning's and W&B's. No tag's class is constructed."""

from __future__ import annotations

import re

import yaml

from rlverdict.formats import text
from rlverdict.formats.reading import Reading
from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

_KEYS = 20_000  # of one mapping, so that merge keys cannot multiply


class _Loader(yaml.SafeLoader):
    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        if len(node.value) > _KEYS:
            raise ValueError("too many keys")

    def untagged(self, node: yaml.Node) -> object:
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node)
        return self.construct_sequence(node) if isinstance(node, yaml.SequenceNode) else node.value


for _tag in (None, "tag:yaml.org,2002:timestamp"):
    _Loader.add_constructor(_tag, _Loader.untagged)
# YAML 1.1 takes 1e-6 for text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d[\d.]*[eE][-+]?\d+$"), "-+0123456789")


def read(blob: Blob, reading: Reading) -> None:
    source = text.decoded(text.whole(blob, limits.SETTINGS_BYTES))
    add(loaded(source), blob.path, reading, source)


def loaded(source: str) -> object:
    try:
        return yaml.load(source, _Loader)
    except (yaml.YAMLError, RecursionError, OverflowError, ValueError, LookupError) as error:
        # The parser's message quotes the file, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        raise UnreadableError("it is not valid YAML", mark.line + 1 if mark else None) from None


def add(settings: object, path: str, reading: Reading, source: str) -> None:
    if isinstance(settings, dict):
        if re.search(r"(^|/)files/config\.yaml$", path):  # W&B wraps each value
            settings = {k: v.get("value") for k, v in settings.items() if isinstance(v, dict) and k != "_wandb"}
        reading.add_settings(path, "YAML", settings, text=source)
