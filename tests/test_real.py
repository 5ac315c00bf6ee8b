"""Files that the real trainers and trackers write. `make test` installs them in an environment of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.builders import brief, check, jsonl, rules, write
from tests.services import REPOSITORY
from tests.test_live import assert_grows_into_its_verdict

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("real")]
PYTHON = Path(sys.prefix, "real/bin/python")
TRAININGS = ("healthy", "resumed", "resume-resets-lr", "dead", "one-reward-dies", "lr-zero", "killed")


def written_by(script, folder, *arguments):
    if not PYTHON.exists() and not os.environ.get("CI"):
        pytest.skip("the real trainers are not installed; `make test` does that")
    done = subprocess.run(
        [PYTHON, REPOSITORY / "tests/real" / script, folder, *arguments], capture_output=True, timeout=900
    )
    assert done.returncode == 0, done.stderr.decode()[-2000:]
    return folder


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    return written_by("trackers.py", tmp_path_factory.mktemp("tracked"))


@pytest.fixture(scope="module")
def trl(tmp_path_factory):
    return written_by("grpo.py", tmp_path_factory.mktemp("trl"), *TRAININGS)


@pytest.mark.parametrize("tracker", ["wandb", "swanlab", "mlflow-files", "mlflow-database"])
def test_each_tracker_gives_every_value_at_its_step(tracked, tracker, tmp_path):
    from tests.real import trackers

    expected = jsonl(tmp_path / "metrics.jsonl", ({"step": s, **trackers.row(s)} for s in range(1, 41)))
    before = {path: path.stat().st_mtime_ns for path in (tracked / tracker).rglob("*") if path.is_file()}
    assert brief(check(tracked / tracker)) == [("metrics.nonfinite", 31)]
    verdict = check(tracked / tracker, expected, "metrics = {rtol = 0, atol = 0}")
    assert (rules(verdict), verdict.checks["metrics"].coverage["points"]) == (["metrics.nonfinite"], 31 * 40 + 30)
    assert before == {path: path.stat().st_mtime_ns for path in (tracked / tracker).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["*/wandb/*/*.wandb", "*/swanlog/*/*.swanlab", "*/mlflow.db"])
def test_a_trackers_file_is_known_under_any_name_and_a_cut_one_is_no_pass(tracked, trial, name):
    data = next(tracked.glob(name)).read_bytes()
    (trial / "copy of the run").write_bytes(data)
    assert brief(check(trial)) == [("metrics.nonfinite", 31)]
    (trial / "copy of the run").write_bytes(data[: len(data) // 2 + 3])
    assert ("health.stopped-early" if "wandb" in name else "input.unreadable") in rules(check(trial))


@pytest.mark.parametrize(
    ("tracker", "cause"),
    [("wandb", "no room for the batch"), ("mlflow-files", "FAILED"), ("mlflow-database", "FAILED")],
)
def test_a_tracked_run_that_failed_fails_with_its_cause(tracked, tracker, cause):
    verdict = check(tracked / "failed" / tracker)
    assert (verdict.status, verdict.ended, check(tracked / tracker).ended) == ("fail", "died", "finished")
    assert cause in verdict.headline


def test_trl_that_was_killed_fails_with_its_cause(trl):
    verdict = check(trl / "killed")
    assert (rules(verdict), verdict.ended) == (["health.stopped-early"], "died")
    assert "InterruptedError: the node is going down" in verdict.headline


@pytest.mark.parametrize("name", ["*/wandb/*/*.wandb", "*/swanlog/*/*.swanlab"])
def test_a_trackers_file_is_followed_as_it_grows(tracked, trial, tmp_path, name):
    source = next(tracked.glob(name))
    copy = write(tmp_path / "whole" / source.name, source.read_bytes())
    assert assert_grows_into_its_verdict(copy, trial, 4093) < 1.5


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("healthy", []),
        ("resumed", []),
        ("resume-resets-lr", [("health.lr-jump", 21)]),
        ("dead", [("health.no-signal", 30)]),
        ("one-reward-dies", [("health.reward-part-dead", 16)]),
        ("lr-zero", [("health.lr-zero", 1)]),
    ],
)
@pytest.mark.parametrize("source", ["all", "train.log", "runs", "trainer_state.json"])
def test_trl_gets_one_verdict_from_each_of_its_sources(trl, trial, name, expected, source):
    if source != "all":
        (shutil.copytree if source == "runs" else shutil.copy)(trl / name / source, trial / source)
    verdict = check(trl / name if source == "all" else trial)
    assert brief(verdict) == expected
    assert verdict.checks["samples"].status == ("pass" if source == "all" else "skipped")
    assert verdict.trainer == "TRL" and verdict.checks["health"].status != "skipped"


def test_the_settings_of_trl_and_of_wandb_are_read(trl, tracked):
    changes = {change.key: change.after for change in check(trl / "lr-zero", trl / "healthy").changes}
    assert changes == {"learning_rate": 0}
    settings = check(tracked / "wandb").identity.settings
    assert (settings["optim.lr"], settings["seed"], settings["api_key"]) == (0.5, 3, "(hidden)")


def test_a_resume_equals_the_run_that_was_never_stopped(trl):
    weights = [(trl / name / "checkpoint-50/model.safetensors").read_bytes() for name in ("healthy", "resumed")]
    assert weights[0] == weights[1]
    verdict = check(trl / "resumed", trl / "healthy", "metrics = {rtol = 0, atol = 0}")
    assert (verdict.findings, [(each.kind, each.step) for each in verdict.incidents]) == ([], [("restart", 21)])
