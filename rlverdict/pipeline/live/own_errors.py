"""Telling a job's own errors from those that an earlier job left in its trial."""

from __future__ import annotations

from rlverdict.model.finding import Finding
from rlverdict.model.verdict import Verdict
from rlverdict.pipeline.live.alarms import identity
from rlverdict.store import Entry


class OwnErrors:
    """Made from the trial's verdict and files as they were before the job began, if it had any."""

    def __init__(self, verdict: Verdict | None = None, files: frozenset[Entry] = frozenset()) -> None:
        self._earlier, self._files = set(_errors(verdict)) if verdict else set(), files

    def of(self, verdict: Verdict, files: frozenset[Entry]) -> list[Finding]:
        """An error that has gone is new if it comes back, unless it cites only files that this job has not touched."""
        errors, untouched = _errors(verdict), {entry.path for entry in files & self._files}
        self._earlier &= errors.keys()
        new = (finding for name, finding in errors.items() if name not in self._earlier)
        return [each for each in new if not (each.evidence and {cited.path for cited in each.evidence} <= untouched)]


def _errors(verdict: Verdict) -> dict[str, Finding]:
    return {identity(finding, verdict): finding for finding in verdict.findings if finding.severity == "error"}
