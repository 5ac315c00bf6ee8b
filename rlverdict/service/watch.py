"""Following one trial until its first error, or its end."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from rlverdict.model.errors import InputsChangedError, RlverdictError, StoreError, TransientStoreError, UsageError
from rlverdict.model.phrases import listed
from rlverdict.model.text import printable
from rlverdict.model.verdict import Verdict
from rlverdict.pipeline.live import alarms
from rlverdict.pipeline.live.poll import Poller
from rlverdict.pipeline.live.publish import publish
from rlverdict.pipeline.plan.outputs import without_outputs
from rlverdict.pipeline.plan.plan import Plan
from rlverdict.pipeline.plan.request import Request
from rlverdict.pipeline.publish.announcing import announce
from rlverdict.pipeline.work import Conclusion
from rlverdict.store import Entry
from rlverdict.store.view import View

_ALARM_WAITS = 10  # seconds at most, for its report to be stored and its event sent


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
    is_resumed: bool = False  # what the trial holds at the start is an earlier job's

    def __post_init__(self) -> None:
        self._poller, self._started = Poller(self.request), time.time()
        self._last_seen = self._started
        self._shared: Conclusion | None = None
        self._earlier_errors: set[str] | None = None  # None until the first poll

    def run(self) -> Verdict:
        """The live verdict with the first error, or else the final one."""
        while True:
            try:
                if verdict := self._look():
                    return verdict
            except (TransientStoreError, InputsChangedError) as error:
                self.tell(f"{error} Trying again.")
            time.sleep(self.interval)

    def _look(self) -> Verdict | None:
        if not (entries := self._files()):
            if time.time() - self._last_seen >= self.quiet_seconds:
                raise UsageError(f"The trial {self.request.trial} does not exist, or is empty.")
            self.tell(f"Waiting for the first file in {self.request.trial}.")
            self.is_resumed = False
            return None
        self._last_seen = time.time()
        if self._is_finished(entries):
            self.tell("The job has finished. Checking the whole trial.")
            return self.check(self.request)
        try:
            return self._poll()
        except (StoreError, UsageError) as error:
            if self._earlier_errors is None:  # a wrong policy or credential is the caller's to mend
                raise
            self.tell(f"{error} Trying again.")  # after a good poll, it may pass by itself
            return None

    def _files(self) -> list[Entry]:
        view, url = View(), self.request.trial
        try:
            entries = view.walk(url)
            return [entry] if entries is None and (entry := view.stat(url)) else without_outputs(entries or [])
        except StoreError as error:
            if self._earlier_errors is None:
                raise
            raise TransientStoreError(str(error)) from None

    def _is_finished(self, entries: list[Entry]) -> bool:
        written = max(self._started if self.is_resumed else 0, *(entry.modified for entry in entries))
        return time.time() - written >= self.quiet_seconds or any(entry.path == "_SUCCESS" for entry in entries)

    def _poll(self) -> Verdict | None:
        plan, conclusion = self._poller.poll()
        verdict = conclusion.verdict
        errors = {alarms.identity(finding, verdict) for finding in verdict.findings if finding.severity == "error"}
        if self._earlier_errors is None:
            self._earlier_errors = errors if self.is_resumed else set()
        self._earlier_errors &= errors
        is_alarm = bool(errors - self._earlier_errors)
        if conclusion is not self._shared:
            pending = verdict.progress.pending if verdict.progress else []
            waiting = f" Pending: {listed(pending, 3)}." if pending else ""
            self.tell(f"{verdict.status}, {verdict.progress}. {verdict.headline}{waiting}")
            sharing = threading.Thread(target=self._share, args=(plan, conclusion), daemon=True)
            sharing.start()
            sharing.join(_ALARM_WAITS if is_alarm else None)
        return verdict if is_alarm else None

    def _share(self, plan: Plan, conclusion: Conclusion) -> None:
        try:
            share(plan, conclusion, self.api)
            self._shared = conclusion
        except Exception as error:  # the watch goes on without its store or server
            self.tell(str(error) if isinstance(error, RlverdictError) else f"The verdict was not shared ({error!r}).")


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
