"""The samples of one miles or slime rollout: rollout_data/<rollout_id>.pt."""

from __future__ import annotations

import hashlib
import re
from typing import Any

import msgspec

from rlverdict.errors import UnreadableError
from rlverdict.evidence.samples import Sample, rollout_file
from rlverdict.formats.reading import Reading
from rlverdict.formats.samples import torch_archive
from rlverdict.formats.samples.inert_pickle import Document
from rlverdict.store import Blob

_VERSION = re.compile(r"\s*-?[0-9]{1,12}\s*|default")


def read(blob: Blob, reading: Reading) -> None:
    with torch_archive.source(blob) as file, torch_archive.as_unreadable("rollout_data file"):
        document = Document(file)
        content = document.fields(document.root) or {}
        samples = document.plain(content.get("samples"))
        if not isinstance(samples, list | tuple):
            raise UnreadableError("it has no list of samples")
        named, is_eval = rollout_file(blob.path)
        rollout = _integer(document.plain(content.get("rollout_id")))
        if rollout is None and (rollout := named) is None and not is_eval:
            raise UnreadableError("neither it nor its name gives a rollout_id")
        for place, sample in enumerate(samples):
            with reading.record(blob.path, None), torch_archive.as_unreadable(f"sample at place {place}"):
                reading.add_samples([_sample(document, sample, Sample(blob.path, None, is_eval, rollout=rollout))])


def _sample(document: Document, sample: Any, origin: Sample) -> Sample:
    fields = document.fields(sample)
    if fields is None:
        raise UnreadableError("a sample is not a dict")

    def get(name: str) -> Any:
        return document.plain(fields.get(name))

    def sequence(name: str) -> list[Any] | None:
        value = get(name)
        if value is not None and not isinstance(value, list | tuple):
            raise UnreadableError(f"a sample's {name} is not a list")
        if value and not {int, float, str, bool}.issuperset(map(type, value)):
            return [document.plain(item) for item in value]
        return None if value is None else list(value)

    length, mask, tokens = _integer(get("response_length")), sequence("loss_mask"), sequence("tokens") or []
    if length is None or length < 0:
        raise UnreadableError("a sample has no response_length")
    replies = [str(version) for call in sequence("weight_versions") or [] for version in _versions(document, call)]
    # An engine that has had no versioned update yet holds the first weights.
    versions = [0 if reply == "default" else int(reply) for reply in replies if _VERSION.fullmatch(reply)]
    prompt = msgspec.json.encode(tokens[: max(0, len(tokens) - length)]) if len(tokens) > length else None
    reward, index = get("reward"), get("index")
    if isinstance(index, int) and _integer(index) is None:
        raise UnreadableError("a sample's index does not fit in 64 bits")
    return origin._replace(
        number=_integer(index),
        seqlen=len(tokens),
        prompt_len=max(0, len(tokens) - length),
        tokens=length if mask is None else mask.count(1),
        versions=versions or None,
        reward=float(reward) if isinstance(reward, int | float) else None,
        removed=get("remove_sample") in (True, 1),
        unversioned=set(replies) == {"default"},
        digest=int.from_bytes(hashlib.sha256(prompt).digest()[:7]) if prompt else None,
    )


def _versions(document: Document, call: Any) -> list[Any]:
    """Of one call of an engine: a version or, from a newer miles, a list of spans that each have one."""
    spans = (
        [document.fields(span) or {} for span in call]
        if isinstance(call, list | tuple)
        else [document.fields(call) or {"version": call}]
    )
    return [version for span in spans if isinstance(version := document.plain(span.get("version")), str | int)]


def _integer(value: object) -> int | None:
    return value if isinstance(value, int) and abs(value) < 2**63 else None
