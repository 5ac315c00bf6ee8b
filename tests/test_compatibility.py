"""What users stored with a release opens, whole, in every later one. The fixtures are never edited."""

import json
import tomllib
from pathlib import Path

import jsonschema

import rlverdict
from rlverdict.plan import policy_file
from rlverdict.report.schemas import schema
from tests.builders import check

FIXTURES = Path(__file__).parent / "compatibility" / "v1"


def holds(now, stored):
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


def test_a_stored_verdict_opens_whole():
    stored = json.loads((FIXTURES / "verdict.json").read_text())
    jsonschema.validate(stored, json.loads(schema("verdict")))
    assert holds(rlverdict.Verdict.model_validate(stored).model_dump(mode="json"), stored)


def test_a_stored_policy_opens_whole():
    text = (FIXTURES / "policy.toml").read_text()
    jsonschema.validate(tomllib.loads(text), json.loads(schema("policy")))
    assert holds(policy_file.parse(text, "v1").model_dump(mode="json"), tomllib.loads(text))


def test_a_stored_dump_opens_whole():
    assert check(FIXTURES / "dump").checks["versions"].coverage == {
        "samples": 2,
        "cross_version_samples": 1,
        "tokens": 6,
    }


def test_the_public_names():
    assert all(
        getattr(rlverdict, name)
        for name in ("check", "Verdict", "Finding", "RlverdictError", "StoreError", "UsageError")
    )
