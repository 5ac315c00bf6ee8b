"""The published JSON Schemas."""

from __future__ import annotations

import json

from rlverdict.model.errors import UsageError
from rlverdict.model.verdict import Verdict
from rlverdict.rules.catalogue import catalogue


def schema(name: str) -> str:
    if name == "verdict":
        content = Verdict.model_json_schema()
    elif name == "policy":
        content = catalogue().policy.model_json_schema()
        content["properties"]["rules"]["propertyNames"] = {"enum": list(catalogue().rules)}
        content["$defs"]["Waiver"]["properties"]["rule"]["enum"] = list(catalogue().rules)
    else:
        raise UsageError(f"There is no schema {name!r}; give verdict or policy.")
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **content}, indent=2) + "\n"
