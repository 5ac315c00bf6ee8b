"""Following one trial until its first error, or its end."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass

from rlverdict.errors import InputsChangedError, RlverdictError, StoreError, TransientStoreError, UsageError
from rlverdict.live import alarms
from rlverdict.live.poll import Poller
from rlverdict.live.publish import publish
from rlverdict.plan.outputs import without_outputs
from rlverdict.plan.plan import Plan
from rlverdict.plan.request import Request
from rlverdict.run.announcing import announce
from rlverdict.run.work import Conclusion
from rlverdict.store.view import View
from rlverdict.verdict import Verdict
from rlverdict.words import printable


def share(plan: Plan, conclusion: Conclusion, api: str | None) -> None:
    """Store a live verdict and, if there is a server, announce its new errors."""
    if publish(plan, conclusion) and api:
        announce(api, plan.out, alarms.of_errors(conclusion.verdict, plan.out, plan.request.root))


@dataclass
class Watch:
    request: Request
    interval: float
    quiet_seconds: float
    api: str | None
    check: Callable[[Request], Verdict]  # for the final verdict
    tell: Callable[[str], None]

    def run(self) -> Verdict:
        """The live verdict with the first error, or else the final one."""
        poller, started = Poller(self.request), time.time()
        shared: Conclusion | None = None
        has_polled = False
        while True:
            is_finished: bool | None = None
            try:
                if (is_finished := self._is_finished()) is None:
                    self._wait_for_the_trial(started)
                elif is_finished:
                    self.tell("The job has finished. Checking the whole trial.")
                    return self.check(self.request)
                else:
                    plan, conclusion = poller.poll()
                    has_polled = True
                    if conclusion is not shared and self._shared(plan, conclusion):
                        shared = conclusion
                    if conclusion.verdict.status == "fail":
                        return conclusion.verdict
            except (StoreError, UsageError) as error:
                # A wrong policy or credential is the caller's to mend. After a good poll, it may pass by itself.
                is_lasting = not isinstance(error, TransientStoreError | InputsChangedError)
                if is_lasting and (is_finished or not has_polled):
                    raise
                self.tell(f"{error} Trying again.")
            time.sleep(self.interval)

    def _is_finished(self) -> bool | None:
        """None if the trial is not there."""
        view, url = View(), self.request.trial
        entries = view.walk(url)
        if entries is None and (entry := view.stat(url)):
            entries = [entry]
        if not (entries := without_outputs(entries or [])):
            return None
        is_quiet = time.time() - max(entry.modified for entry in entries) >= self.quiet_seconds
        return is_quiet or any(entry.path == "_SUCCESS" for entry in entries)

    def _wait_for_the_trial(self, started: float) -> None:
        if time.time() - started >= self.quiet_seconds:
            raise UsageError(f"The trial {self.request.trial} does not exist, or is empty.")
        self.tell(f"Waiting for the first file in {self.request.trial}.")

    def _shared(self, plan: Plan, conclusion: Conclusion) -> bool:
        """An alarm must not wait for a store that takes no writes, or for a server that is down."""
        verdict = conclusion.verdict
        self.tell(f"{verdict.status}, {verdict.progress}. {verdict.headline}")
        try:
            share(plan, conclusion, self.api)
        except RlverdictError as error:
            self.tell(str(error))
            return False
        return True


def run_command(command: str, verdict: Verdict, report: str) -> int:
    """The finding reaches it through the environment, so no text of the trial's is ever run."""
    cause = verdict.first_cause
    facts = {
        "TRIAL": verdict.trial.url,
        "RULE": cause.rule if cause else "",
        "STEP": "" if not cause or cause.step is None else str(cause.step),
        "HEADLINE": verdict.headline,
        "REPORT": report,
    }
    environment = os.environ | {f"RLVERDICT_{name}": printable(value) for name, value in facts.items()}
    return subprocess.run(command, shell=True, env=environment, check=False).returncode
