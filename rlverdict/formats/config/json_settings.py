"""Settings in JSON: ms-swift's args.json, and what a loop saves of its own."""

from __future__ import annotations

from rlverdict.formats import json_text, text
from rlverdict.formats.reading import Reading
from rlverdict.model import limits
from rlverdict.store import Blob


def read(blob: Blob, reading: Reading) -> None:
    settings = json_text.parse(data := text.whole(blob, limits.SETTINGS_BYTES))
    if not isinstance(settings, dict) or not settings or {"architectures", "transformers_version"} & settings.keys():
        reading.forget(blob.path)  # a model's
    else:
        reading.add_settings(blob.path, "JSON", settings, text=data.decode(errors="replace"))
