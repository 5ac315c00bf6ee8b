"""transformers' training_args.bin, a pickled object. Nothing in it is imported or run."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count

from rlverdict.formats import text
from rlverdict.formats.reading import Reading
from rlverdict.formats.samples import torch_archive
from rlverdict.formats.samples.inert_pickle import Document, Inert
from rlverdict.model import limits
from rlverdict.store import Blob

_DEPTH, _VALUES = 4, 5000


def read(blob: Blob, reading: Reading) -> None:
    if blob.size > limits.SETTINGS_BYTES:
        raise text.too_large(limits.SETTINGS_BYTES)
    with torch_archive.as_unreadable("file of training arguments"), torch_archive.source(blob) as file:
        document = Document(file)
        if isinstance(settings := _plain(document, document.root, 0, count()), dict):
            settings.pop("distributed_state", None)
            reading.add_settings(blob.path, "training arguments", settings)


def _plain(document: Document, value: object, depth: int, visited: Iterator[int]) -> object:
    if depth > _DEPTH or next(visited) > _VALUES:
        return None
    if (fields := document.fields(value)) is not None:
        public = (name for name in fields if isinstance(name, str) and not name.startswith("_"))
        return {name: _plain(document, fields[name], depth + 1, visited) for name in public}
    if isinstance(value, Inert):  # a member of an enum has its value as its one argument
        return _plain(document, value.arguments[0], depth + 1, visited) if len(value.arguments) == 1 else None
    value = document.plain(value)
    return [_plain(document, each, depth + 1, visited) for each in value[:64]] if isinstance(value, list) else value
