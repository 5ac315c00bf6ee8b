"""`serve`, a work pool, the completion event and the schedule, end to end."""

import base64
import os
import subprocess
import sys
import uuid
from datetime import UTC, datetime

import psutil
import pytest
import yaml

from tests import services
from tests.builders import cli, command, curves
from tests.services import REPOSITORY, eventually, running

pytestmark = pytest.mark.slow

DEPLOYMENTS = REPOSITORY / "deployments"


def completed(**payload):
    resource = {"prefect.resource.id": "rlverdict.trial.test"}
    return {
        "id": str(uuid.uuid4()),
        "occurred": datetime.now(UTC).isoformat(),
        "event": "rlverdict.trial.completed",
        "resource": resource,
        "payload": payload,
    }


def wait_until_ready(process, log):
    eventually(lambda: "Ready." in log.read_text() or process.poll() is not None)
    assert process.poll() is None, log.read_text()


def test_serve(bucket, trial, baseline, tmp_path, webhook, browser):
    port, log, secret = services.free_port(), tmp_path / "serve.log", "admin:test-password"
    server = services.Prefect(
        f"http://127.0.0.1:{port}/api", {"Authorization": f"Basic {base64.b64encode(secret.encode()).decode()}"}
    )
    own = os.environ | {"PREFECT_HOME": str(tmp_path / "home"), "PREFECT_SERVER_API_AUTH_STRING": secret}
    client = os.environ | {"PREFECT_API_URL": server.api, "PREFECT_API_AUTH_STRING": secret}
    bucket.put("root/README", b"")
    with running(command("serve", f"{bucket.url}/root", "--port", port), log, env=own) as process:
        wait_until_ready(process, log)
        assert f"http://127.0.0.1:{port}\n" in log.read_text()
        assert server.finished("sweep")[0]["state_name"] == "NoTrials"
        subprocess.run(
            [sys.executable, DEPLOYMENTS / "alert_on_fail.py"],
            env=client | {"ALERT_WEBHOOK_URL": webhook[0]},
            check=True,
        )

        # The same event twice, again under a new id, and a sweep at the same time.
        url = bucket.upload(curves(trial, loss=[1]), "root/exp/one")
        other = bucket.upload(curves(baseline, loss=[2]), "root/exp/base")
        bucket.put("root/exp/one/_SUCCESS", b"")
        event = completed(trial=url, baseline=other)
        with running(command("sweep", f"{bucket.url}/root"), tmp_path / "sweep.log", env=client) as sweep:
            for each in (event, event, completed(trial=url, baseline=other)):
                server.post("/events", [each])
            assert sweep.wait(300) in (0, 1)
        eventually(
            lambda: (
                sum(bool(run["deployment_id"]) and run["state_name"] == "Rejected" for run in server.runs("exp/one"))
                == 2
            )
        )
        verdict = bucket.verdict("root/exp/one")
        assert (verdict["status"], verdict["baselines"]) == ("fail", [other])
        (key,) = {artifact["key"] for run in server.runs("exp/one") for artifact in server.artifacts(run)}
        eventually(lambda: webhook[1])
        assert verdict["findings"][0]["message"] in webhook[1][0]["text"]

        outside = bucket.upload(trial, "rootless/exp/two")
        server.post(
            "/events",
            [completed(trial=f"{bucket.url}/root/../rootless/exp/two"), completed(trial=other, baseline=outside)],
        )
        assert [server.finished(name)[0]["state_name"] for name in ("exp/two", "exp/base")] == ["Refused"] * 2
        assert bucket.verdict("rootless/exp/two") is None and bucket.verdict("root/exp/base") is None

        refused = cli("notify", other, env=client | {"PREFECT_API_AUTH_STRING": "admin:wrong"})
        assert refused.returncode == 4 and "PREFECT_API_AUTH_STRING" in refused.stderr
        assert cli("notify", other, env=client).returncode == 0
        assert server.finished("exp/base", 2)[-1]["state_name"] == "Passed"
        assert len(webhook[1]) == 1 and key.startswith("verdict-exp-one-")

        page = browser.new_page()
        page.goto(f"http://127.0.0.1:{port}/v2/runs")
        page.locator("input[type=password]").fill(secret)
        page.keyboard.press("Enter")
        page.wait_for_url(lambda address: "login" not in address)
        page.goto(f"http://127.0.0.1:{port}/v2/runs")
        page.get_by_text("Rejected").first.wait_for()
        page.close()

        family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        assert process.wait(60) == 0 and len(family) >= 2
        assert not [member for member in psutil.wait_procs(family, 10)[1] if member.status() != psutil.STATUS_ZOMBIE]
    logs = "".join(path.read_text() for path in [log, *tmp_path.glob("home/*.log")])
    assert "test-password" not in logs and services.SECRET_KEY not in logs


def test_the_schedule_catches_a_trial_that_sent_no_event(prefect, bucket, trial, name, tmp_path):
    log = tmp_path / "serve.log"
    with running(command("serve", bucket.url, "--interval", 10, "--name", "scheduled"), log) as process:
        wait_until_ready(process, log)

        def sweeps():
            return [
                run
                for run in prefect.runs("sweep")
                if run["deployment_id"] and run["state_type"] in ("COMPLETED", "FAILED")
            ]

        eventually(sweeps)  # the one at the start
        bucket.upload(curves(trial, loss=[1]), name)
        bucket.put(f"{name}/_SUCCESS", b"")
        eventually(lambda: any(run["auto_scheduled"] and run["state_name"] == "Swept" for run in sweeps()))
    assert bucket.verdict(name)["status"] == "pass"


def test_prefect_deploy_with_a_process_worker(prefect, bucket, trial, name, tmp_path):
    environment = os.environ | {"RLVERDICT_ROOT": bucket.url, "PREFECT_WORKER_QUERY_SECONDS": "1"}
    tool = [sys.executable, "-m", "prefect", "--no-prompt"]
    for step in (
        ["work-pool", "create", "rlverdict", "--type", "process"],
        ["deploy", "--all", "--prefect-file", DEPLOYMENTS / "prefect.yaml"],
    ):
        subprocess.run([*tool, *step], env=environment, cwd=tmp_path, check=True)
    deployments = prefect.post("/deployments/filter", {"deployments": {"name": {"any_": ["pool"]}}})
    assert [
        (each["parameters"]["root"], len(each["schedules"]))
        for each in sorted(deployments, key=lambda d: d["entrypoint"])
    ] == [(bucket.url, 0), (bucket.url, 1)]
    with running(
        [*tool, "worker", "start", "--pool", "rlverdict", "--install-policy", "never"],
        tmp_path / "worker.log",
        env=environment,
        cwd=tmp_path,
    ):
        subprocess.run([DEPLOYMENTS / "hooks/curl.sh", bucket.upload(curves(trial, loss=[None]), name)], check=True)
        (run,) = prefect.finished(name)
    assert (run["state_name"], run["work_pool_name"], bucket.verdict(name)["status"]) == (
        "Rejected",
        "rlverdict",
        "fail",
    )
    assert prefect.artifacts(run)[0]["key"].startswith("verdict-")


def test_serve_and_the_work_pool_have_one_trigger():
    from rlverdict.operate.deployments import TRIGGER

    (trigger,) = yaml.safe_load((DEPLOYMENTS / "prefect.yaml").read_text())["deployments"][0]["triggers"]
    assert TRIGGER.items() <= trigger.items()


def test_the_slurm_and_kubernetes_hooks_notify(webhook, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", webhook[0])
    slurm = os.environ | {"SLURM_JOB_COMMENT": "rlverdict=s3://runs/exp/a", "RLVERDICT": "rlverdict"}
    subprocess.run([DEPLOYMENTS / "hooks/slurm-epilog.sh"], env=slurm, check=True)
    (container,) = yaml.safe_load((DEPLOYMENTS / "hooks/kubernetes-job.yaml").read_text())["spec"]["template"]["spec"][
        "containers"
    ]
    assert (
        subprocess.run(container["command"], env=os.environ | {"TRIAL": "s3://runs/exp/b"}).returncode == 2
    )  # no train.py
    assert [event["payload"] for (event,) in webhook[1]] == [{"trial": "s3://runs/exp/a"}, {"trial": "s3://runs/exp/b"}]


def test_notify_says_when_the_server_is_down(trial, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{services.free_port()}/api")
    done = cli("notify", trial)
    assert done.returncode == 4 and "is down" in done.stderr and "next sweep" in done.stderr


def test_serve_refuses_a_wide_address_without_authentication(tmp_path):
    done = cli("serve", tmp_path, "--host", "0.0.0.0")
    assert done.returncode == 2 and "PREFECT_SERVER_API_AUTH_STRING" in done.stderr
