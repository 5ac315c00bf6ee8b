"""Real servers on loopback, for the tests and the benchmarks."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from rlverdict.operate.children import child, stop

REPOSITORY = Path(__file__).parent.parent
ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-5f1c9a"
MINIO = shutil.which("minio", path=os.pathsep.join([str(REPOSITORY / ".tools/minio/bin"), os.environ["PATH"]]))
CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
ISOLATED = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_ACCESS_KEY_ID": ACCESS_KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "HF_HUB_OFFLINE": "1",
}


def isolate(home):
    """Keep this process and its children away from the developer's own servers and credentials."""
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "AWS_", "FSSPEC_"))]:
        del os.environ[name]
    os.environ.update(ISOLATED, PREFECT_HOME=str(home))
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=180, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s: {condition}"
        time.sleep(pause)
    return result


def answers(url):
    try:
        return urllib.request.urlopen(url, timeout=5).status == 200
    except (urllib.error.URLError, OSError):
        return False


@contextlib.contextmanager
def running(command, log, **options):
    with open(log, "ab") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        stop(process)


class Bucket:
    def __init__(self, endpoint, name):
        import botocore.session

        self.endpoint, self.name, self.url = endpoint, name, f"s3://{name}"
        self.client = botocore.session.get_session().create_client("s3", endpoint_url=endpoint)
        self.client.create_bucket(Bucket=name)

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def get(self, key):
        try:
            return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()
        except self.client.exceptions.NoSuchKey:
            return None

    def upload(self, folder, prefix):
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            self.put(f"{prefix}/{path.relative_to(folder)}", path.read_bytes())
        return f"{self.url}/{prefix}"

    def verdict(self, prefix):
        return json.loads(self.get(f"{prefix}/rlverdict/verdict.json") or "null")


@contextlib.contextmanager
def s3_server(folder):
    """MinIO, or moto's server where there is no MinIO. Yields the endpoint."""
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    if MINIO:
        (folder / "data").mkdir(parents=True, exist_ok=True)
        command = [
            MINIO,
            "server",
            folder / "data",
            "--address",
            f"127.0.0.1:{port}",
            "--certs-dir",
            folder / "certs",
            "--quiet",
        ]
    else:
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    own = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY}
    quiet = dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    with running(command, folder / "s3.log", env=os.environ | own | quiet):
        eventually(lambda: answers(endpoint + ("/minio/health/cluster" if MINIO else "/moto-api/")))
        yield endpoint


class Prefect:
    """The HTTP API of a running server."""

    def __init__(self, api, headers=None):
        self.api, self._headers = api, {"Content-Type": "application/json", **(headers or {})}

    def post(self, path, body):
        request = urllib.request.Request(self.api + path, json.dumps(body).encode(), self._headers)
        return json.loads(urllib.request.urlopen(request, timeout=60).read() or "null")

    def runs(self, name):
        """The flow runs of this name, oldest first."""
        return self.post("/flow_runs/filter", {"flow_runs": {"name": {"any_": [name]}}, "sort": "START_TIME_ASC"})

    def finished(self, name, count=1):
        def ended():
            runs = [run for run in self.runs(name) if run["state_type"] in ("COMPLETED", "FAILED")]
            return runs if len(runs) >= count else None

        return eventually(ended)

    def tasks(self, run, last="announce verdict"):
        """By name, once the run's history is written."""

        def recorded():
            found = self.post("/task_runs/filter", {"flow_runs": {"id": {"any_": [run["id"]]}}})
            ended = all(task["state_type"] in ("COMPLETED", "FAILED") for task in found)
            return ended and any(task["name"] == last for task in found) and {task["name"]: task for task in found}

        return eventually(recorded)

    def artifacts(self, run):
        return self.post("/artifacts/filter", {"artifacts": {"flow_run_id": {"any_": [run["id"]]}}})


@contextlib.contextmanager
def prefect_server(home):
    from rlverdict.client.settings import prefect_defaults

    port = free_port()
    environment = os.environ | prefect_defaults() | {"PREFECT_HOME": str(home), "PREFECT_SERVER_UI_ENABLED": "false"}
    command = ["prefect", "--no-prompt", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    api = f"http://127.0.0.1:{port}/api"
    with child(command, environment | {"PREFECT_API_URL": api}, home / "server.log"):
        eventually(lambda: answers(f"{api}/health"))
        yield Prefect(api)


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*quiet, only_loopback])
