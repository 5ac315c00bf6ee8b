"""AReaL's config.yaml, for its planned steps and staleness setting. Nothing else in it is kept."""

from __future__ import annotations

import re

import yaml

from rlverdict.errors import UnreadableError
from rlverdict.evidence import limits
from rlverdict.evidence.scan import TrainerConfig
from rlverdict.formats import text
from rlverdict.formats.reading import Reading
from rlverdict.store import Blob

_STEPS, _STALENESS = "total_train_steps", "max_head_offpolicyness"


def read(blob: Blob, reading: Reading) -> None:
    source = text.decoded(text.whole(blob, limits.SETTINGS_BYTES))
    if _STEPS not in source and _STALENESS not in source:
        return  # another tool's config.yaml
    try:
        # Nodes, not objects: no tag is constructed and no alias expanded.
        root = yaml.compose(source, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        # The parser's message quotes the file, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        raise UnreadableError("it is not valid YAML", mark.line + 1 if mark else None) from None
    staleness = _child(_child(root, "rollout"), _STALENESS) or _child(root, _STALENESS)
    # Beside a number of epochs the steps are only a cap, which a complete run need not reach.
    steps = None if _child(root, "total_train_epochs") else _count(_child(root, _STEPS))
    reading.scan.configs.append(TrainerConfig(blob.path, steps, _count(staleness)))


def _child(node: yaml.Node | None, name: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next((value for key, value in reversed(pairs) if key.value == name), None)


def _count(node: yaml.Node | None) -> int | None:
    """None also for null, -1 and an interpolation, which state no number."""
    if node is None or node.tag.endswith(":null") or str(node.value).startswith(("${", "-", "???")):
        return None
    if not isinstance(node.value, str) or not re.fullmatch(r"\+?[0-9][0-9_]{0,17}(\.0*)?", node.value.strip()):
        raise UnreadableError("the setting is not a whole number", node.start_mark.line + 1)
    return int(node.value.partition(".")[0].replace("_", ""))
