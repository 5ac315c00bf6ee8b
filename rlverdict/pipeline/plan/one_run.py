"""One run of an MLflow database that is given as a trial."""

from __future__ import annotations

from contextlib import suppress

import msgspec

from rlverdict.model.errors import UnreadableError, UsageError
from rlverdict.model.phrases import listed
from rlverdict.model.secrets import echoed
from rlverdict.pipeline.plan.inputs import Inputs
from rlverdict.store import store_for
from rlverdict.store.digest import digest


def narrowed(inputs: Inputs, wanted: str | None) -> Inputs:
    if inputs.url == inputs.folder or not inputs.url.endswith(".db"):
        if wanted is not None:
            raise UsageError(f"A run can be named only in an MLflow database, and {inputs.url} is none.")
        return inputs
    from rlverdict.formats.metrics.mlflow_database import runs_of

    (unit,) = inputs.units
    with suppress(UnreadableError):  # the check will say why
        (runs,) = [runs_of(blob) for blob in store_for(unit.folder).open_each(unit.folder, unit.entries)]
        chosen = [run for run, name in runs.items() if wanted in (None, run, name)]
        if len(chosen) == 1:
            units, fingerprint = (msgspec.structs.replace(unit, run=chosen[0]),), digest(inputs.fingerprint, chosen)
            return msgspec.structs.replace(inputs, units=units, fingerprint=fingerprint)
        if runs or wanted is not None:
            some = listed((f"{echoed(runs[run], 60)} ({run})" for run in chosen or runs), 20)
            raise UsageError(f"Name one run of {inputs.url} with --run, by its name or id. It has {some or 'none'}.")
    return inputs
