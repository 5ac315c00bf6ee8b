"""AReaL's config.yaml, for its planned steps and staleness setting. Its other settings tell only what changed."""

from __future__ import annotations

import re
from dataclasses import replace

import yaml

from rlverdict.formats import text
from rlverdict.formats.config import yaml_settings
from rlverdict.formats.reading import Reading
from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob
from rlverdict.trial.scan import TrainerConfig

_STEPS, _STALENESS = "total_train_steps", "max_head_offpolicyness"


def read(blob: Blob, reading: Reading) -> None:
    head, chunks = text.peek(blob.chunks, limits.SETTINGS_BYTES)
    is_areals = any(name in text.decoded(head) for name in (_STEPS, _STALENESS))
    if not is_areals:
        reading.kind = "settings"  # so that trouble with it is named, and is no gap
    root = yaml_settings.composed(text.decoded(text.whole(replace(blob, chunks=chunks), limits.SETTINGS_BYTES)))
    yaml_settings.add(root, blob.path, reading)
    if not is_areals:
        return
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
