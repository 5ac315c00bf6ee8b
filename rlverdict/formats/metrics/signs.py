"""Whether the head of a file of unknown name looks like metrics: a step, and a loss or a reward."""

from __future__ import annotations

import re

from rlverdict.formats.metrics.rows import STEP_COLUMNS

TRAINING_NAME = re.compile(r"loss|reward|critic/score|grad_norm", re.IGNORECASE)
# A dump has a step and a reward too, but for each sample, or each move of an episode.
SAMPLE_NAMES = frozenset(
    ("prompt", "completion", "response", "input", "output", "messages", "question", "action", "observation", "obs")
)
_STEPS = "|".join(map(re.escape, (*STEP_COLUMNS, "global_step/max_steps", "series"))).encode()
_STEP_KEY = re.compile(rb'"(?:%s)"\s*:\s*["\[\d]|"\d+"\s*:' % _STEPS, re.IGNORECASE)
_TRAINING_KEY = re.compile(
    rb'(?<!\\)"[^"\n]{0,200}?(?:%s)[^"\n]{0,200}"\s*[:,]' % TRAINING_NAME.pattern.encode(), re.IGNORECASE
)
_SAMPLE_KEY = re.compile(rb'(?<!\\)"(?:%s)"\s*:\s*["\[]' % "|".join(sorted(SAMPLE_NAMES)).encode())


def is_json_of_metrics(head: bytes) -> bool:
    if (
        not head.lstrip().startswith((b"{", b"["))
        or b'"trial_fingerprint"' in head
        or b'"schema_version": 1,\n  "status"' in head
    ):
        return False  # the last is a verdict that someone saved
    if b'"log_history"' in head:
        return True
    steps = len(_STEP_KEY.findall(head))
    return bool(steps and _TRAINING_KEY.search(head)) and len(_SAMPLE_KEY.findall(head)) * 2 < steps
