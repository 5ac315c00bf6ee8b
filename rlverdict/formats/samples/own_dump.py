"""Any dump of JSON records that have a prompt, a completion and a reward, whatever it calls them.

A record is one sample, or lists with a value for each, as ms-swift's are.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from rlverdict.formats import json_text, text
from rlverdict.formats.metrics.rows import STEP_COLUMNS, own_counters, printed_number
from rlverdict.formats.reading import Reading
from rlverdict.formats.samples.sample import Origin, Sample, as_text, is_evaluation, score, step_in
from rlverdict.model import limits
from rlverdict.model.errors import UnreadableError
from rlverdict.store import Blob

# Of each, the likeliest first.
_PROMPTS = ("prompt", "messages", "question", "query", "input", "problem", "instruction")
_COMPLETIONS = ("completion", "response", "generation", "generated", "output", "prediction", "rollout", "answer")
_REWARDS = ("total_reward", "final_reward", "reward_total", "reward", "score", "return")
_STEP_IN_A_PATH = r"(?:(?:step|iter|iteration|update|rollout|round|epoch)s?[-_=]?|(?:^|/)(?=\d+\.json))(\d{1,12})(?!\d)"
_KEY = re.compile(rb'(?<!\\)"(\w{1,60})"\s*:')
_DATA = re.compile(r"(^|/)(data|datasets?)/")


class _Keys(NamedTuple):
    prompt: str | None
    completion: str | None
    reward: str | None
    advantage: str | None
    step: str | None
    parts: tuple[str, ...]


@lru_cache(maxsize=64)
def _keys(names: tuple[str, ...]) -> _Keys:
    def first(meanings: Collection[str]) -> str | None:
        patterns = (re.compile(rf"(?i)((model|user|full|raw)_)?{meaning}s?(_(text|str)s?)?") for meaning in meanings)
        return next((name for pattern in patterns for name in names if pattern.fullmatch(name)), None)

    reward, completion = first(_REWARDS), first(_COMPLETIONS)
    counters = (name for name in own_counters(names) if not name.startswith(("rollout_", "gen", "episode", "batch_i")))
    step = next((name for name in STEP_COLUMNS if name in names), next(counters, None))
    parts = tuple(name for name in names if name != reward and re.search(r"(?i)reward|score", name))
    return _Keys(first(_PROMPTS), completion, reward, first(["advantage"]), step, parts)


def recognises(path: str, head: bytes) -> bool:
    """Without a step it is a data set, or the results of one evaluation."""
    if not head.lstrip().startswith((b"{", b"[")) or _DATA.search(path) or ".json" not in path:
        return False
    names = tuple(dict.fromkeys(name.decode() for name in _KEY.findall(head, 0, limits.HEAD_BYTES)))
    keys = _keys(names)
    has_step = keys.step is not None or step_in(path, _STEP_IN_A_PATH) is not None
    is_a_log = any(re.search("loss|grad_norm", name) and "mask" not in name for name in names)
    is_of_records = head.lstrip().startswith(b"[") or ".jsonl" in path
    is_of_samples = bool(keys.prompt and keys.completion and (keys.reward or keys.parts)) and not is_a_log
    is_swifts = path.endswith("completions.jsonl") and head.startswith(b'{"step": [')  # its lines are long
    return is_swifts or (is_of_samples and has_step and is_of_records)


def read(blob: Blob, reading: Reading) -> None:
    origin, named = Origin(blob.path, "own", is_evaluation(blob.path)), step_in(blob.path, _STEP_IN_A_PATH)
    if ".jsonl" in blob.path:
        for number, line in text.lines(blob):
            with reading.record(blob.path, number):
                _add(json_text.parse(line), number, named, origin, reading)
        return
    records = json_text.parse(text.whole(blob, limits.DOCUMENT_BYTES))
    for record in records if isinstance(records, list) else [records]:
        with reading.record(blob.path, None):
            _add(record, None, named, origin, reading)


def _add(record: object, line: int | None, named: int | None, origin: Origin, reading: Reading) -> None:
    keys = _keys(tuple(record)) if isinstance(record, dict) else None
    if not isinstance(record, dict) or not keys or not keys.completion:
        raise UnreadableError("it has no completion")
    is_eval = origin.eval or any(
        is_evaluation(str(record.get(name, ""))) for name in ("split", "type", "phase", "mode")
    )
    for row in _rows(record, keys):
        step = printed_number(str(row[keys.step])) if keys.step else None
        # ms-swift names a column for each reward function, whatever that is called.
        others = keys.parts or (() if keys.reward or row is record else _numeric(row, keys))
        parts = {name: score(row[name]) for name in others if type(row[name]) in (int, float, bool)}
        reward = row[keys.reward] if keys.reward else None
        if isinstance(reward, dict):
            parts, reward = {name: score(v) for name, v in reward.items() if type(v) in (int, float)}, None
        sample = Sample(
            line,
            int(step) if step is not None and abs(step) < 2**40 else named,
            as_text(row.get(keys.prompt or "")),
            as_text(row[keys.completion]),
            score(reward) if keys.reward and not isinstance(row[keys.reward], dict) else None,
            advantage=score(row[keys.advantage]) if keys.advantage and type(row[keys.advantage]) is float else None,
            parts=parts,
        )
        reading.samples.add(origin._replace(eval=is_eval), sample)


def _numeric(row: dict[str, Any], keys: _Keys) -> list[str]:
    return [name for name in row if name not in keys[:5] and not re.search("entropy|len|step|_id|index", name)]


def _rows(record: dict[str, Any], keys: _Keys) -> Iterator[dict[str, Any]]:
    completions = record[keys.completion or ""]
    if not isinstance(completions, list) or any(isinstance(each, dict) and "role" in each for each in completions):
        yield record
        return
    prompt = record.get(keys.prompt or "")
    is_one_prompt = isinstance(prompt, list) and any(isinstance(each, dict) for each in prompt)
    lists = {n for n, v in record.items() if isinstance(v, list) and len(v) == len(completions)}
    lists -= {keys.prompt} if is_one_prompt else set()
    for place in range(len(completions)):
        yield {name: value[place] if name in lists else value for name, value in record.items()}
