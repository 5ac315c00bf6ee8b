"""A run's commit and packages: from miles' and the recorder's reports, and from the files that W&B keeps."""

from __future__ import annotations

import re
from typing import Any

from rlverdict.formats import json_text, text
from rlverdict.formats.reading import Reading
from rlverdict.model import limits
from rlverdict.store import Blob

_PIN = re.compile(r"(?<![^\r\n])([\w.-]+)==(\S+)")


def read(blob: Blob, reading: Reading) -> None:
    content = text.whole(blob, limits.SETTINGS_BYTES)
    if blob.path.endswith(".txt"):
        reading.add_settings(blob.path, "requirements", {"packages": dict(_PIN.findall(text.decoded(content)))})
    elif commit := _mapping(_mapping(json_text.parse(content)).get("git")).get("commit"):
        reading.add_settings(blob.path, "W&B metadata", {"commit": commit})


def of_report(report: object) -> dict[str, Any]:
    """Nothing of a process's environment variables or command line is taken."""
    report = _mapping(report)
    listed = (*_mappings(report.get("full_pip_list")), *_mappings(report.get("editable_packages")))
    packages = {str(each.get("name")): each.get("version") for each in listed} | _mapping(report.get("key_versions"))
    commits = {str(each.get("package_name")): each.get("commit") for each in _mappings(report.get("git_repos"))}
    found = {"commit": report.get("commit") or commits, "packages": packages}
    return {key: value for key, value in found.items() if value} | _mapping(report.get("args"))


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _mappings(value: object) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
