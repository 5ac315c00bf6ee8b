"""From a completion event to the verdict, a sweep of 1,000 current trials, and how soon the command starts."""

import os
import statistics
import time

from benchmarks.timing import medians, minio, timed, upload_many
from rlverdict.client.notification import notify
from tests import services
from tests.builders import command
from tests.proxy import Proxy
from tests.simulator import Run

TRIALS = 1000


def main(scratch):
    Run().write(trial := scratch / "trial")
    port, log = services.free_port(), scratch / "serve.log"
    with minio(scratch) as bucket, services.running(command("serve", f"{bucket.url}/served", "--port", port), log):
        services.eventually(lambda: "Ready." in log.read_text())
        os.environ["PREFECT_API_URL"] = api = f"http://127.0.0.1:{port}/api"
        services.Prefect(api).finished("sweep")
        waits = []
        for name in (f"exp/trial{n}" for n in range(5)):
            url, start = bucket.upload(trial, f"served/{name}"), time.perf_counter()
            notify(url)
            services.eventually(lambda name=name: bucket.verdict(f"served/{name}"))
            waits.append(time.perf_counter() - start)
            services.Prefect(api).finished(name)
            time.sleep(2)
        print(
            f"event to verdict: median {statistics.median(waits):.1f} s, from {min(waits):.1f} to {max(waits):.1f}",
            flush=True,
        )

        content = {"metrics.jsonl": b'{"step":1,"loss":1}\n', "_SUCCESS": b""}
        upload_many(
            bucket,
            [(f"swept/exp{n % 20}/trial{n}/{name}", data) for n in range(TRIALS) for name, data in content.items()],
        )
        root = f"{bucket.url}/swept"
        print(
            f"the first sweep of {TRIALS:,} trials, direct: {timed(command('sweep', root, '--direct')).seconds:.0f} s",
            flush=True,
        )
        (sweep,) = medians(command("sweep", root))
        assert b"already current: 1,000" in sweep.output, sweep.output
        proxy = Proxy(bucket.endpoint)
        timed(command("sweep", root), env=os.environ | {"AWS_ENDPOINT_URL": proxy.endpoint})
        proxy.down()
        print(
            f"a sweep of {TRIALS:,} current trials: {sweep.seconds:.1f} s;"
            f" {len(proxy.requests):,} requests, {len(proxy.fetched('metrics'))} for artifacts"
        )
        usage, notified = medians(command("--help"), command("notify", url))
        print(f"--help {usage.seconds:.2f} s; notify {notified.seconds:.2f} s")
