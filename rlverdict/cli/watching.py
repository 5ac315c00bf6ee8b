"""`check --live` and `watch`."""

from __future__ import annotations

import sys
import time

from rlverdict.cli import checking
from rlverdict.cli.meter import meter
from rlverdict.client import server
from rlverdict.live.poll import Poller
from rlverdict.live.watch import Watch, run_command, share
from rlverdict.plan.outputs import OUT_FOLDER
from rlverdict.plan.request import Request
from rlverdict.store import locations
from rlverdict.store.retry import retrying, until_stable
from rlverdict.verdict import Verdict
from rlverdict.words import printable


def check_live(request: Request, as_json: bool, without_prefect: bool) -> int:
    poller = Poller(request)
    with meter():
        plan, conclusion = until_stable(lambda: retrying(poller.poll))
    try:
        retrying(share, plan, conclusion, None if without_prefect else server.configured_api())
    finally:
        checking.print_verdict(request, conclusion.verdict, as_json)
    return conclusion.verdict.exit_code


def watch(request: Request, interval: float, quiet_seconds: float, on_fail: str | None, without_prefect: bool) -> int:
    def check(request: Request) -> Verdict:
        with checking.checker(without_prefect) as run:
            return run(request)

    api = None if without_prefect else server.configured_api()
    out = request.out or locations.join(request.trial, OUT_FOLDER)
    verdict = Watch(request, interval, quiet_seconds, api, check, _Progress().tell).run()
    try:
        checking.show(request, verdict)
        sys.stdout.flush()  # the command may end this process too
    finally:
        if on_fail and verdict.status == "fail":
            report = locations.join(out, "report.html")
            if code := run_command(on_fail, verdict, report):
                print(f"rlverdict: the --on-fail command ended with {code}.", file=sys.stderr)
    return verdict.exit_code


class _Progress:
    """A line on stderr whenever there is news."""

    _last = ""

    def tell(self, news: str) -> None:
        if news != self._last:
            print(f"{time.strftime('%H:%M:%S')}  {printable(news)}", file=sys.stderr, flush=True)
        self._last = news
