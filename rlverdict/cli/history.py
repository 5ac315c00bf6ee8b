"""`history`: an experiment's stored verdicts."""

from __future__ import annotations

import sys
from functools import partial

import msgspec

from rlverdict.model.errors import UsageError
from rlverdict.model.history.experiment import in_order, overview_of
from rlverdict.model.history.summary import Summary
from rlverdict.model.verdict import Verdict
from rlverdict.pipeline.plan import changed
from rlverdict.pipeline.plan.outputs import LIVE, OUT_FOLDER
from rlverdict.pipeline.plan.stored import VERDICT_BYTES, parsed
from rlverdict.pipeline.publish import index
from rlverdict.report import terminal
from rlverdict.store import locations, store_for
from rlverdict.store.retry import retrying


def history(location: str, as_json: bool) -> None:
    experiment = locations.normal(location)
    store = store_for(experiment)
    if not retrying(store.is_folder, experiment):
        raise UsageError(f"The experiment {experiment} does not exist, or is not a folder.")
    names = [name for name in retrying(store.folders, experiment) if name != OUT_FOLDER]
    verdicts = retrying(_stored, experiment, names, "verdict.json")
    verdicts |= retrying(_stored, experiment, names, LIVE)  # of a later job, since a final check removes it
    if not verdicts:
        raise UsageError(
            f"No folder directly in {experiment} has a verdict. Name an experiment, after `rlverdict sweep`."
        )
    running = retrying(index.running_in, experiment)
    summaries = (Summary.of(name, verdict) for name, verdict in verdicts.items())
    trials = in_order(each.resumed() if each.name in running and not each.so_far else each for each in summaries)
    overview, unchecked = (
        overview_of(
            trials, partial(changed.between, experiment), lambda some: {n: verdicts[n].identity.settings for n in some}
        ),
        [n for n in names if n not in verdicts],
    )
    if as_json:
        content = {"trials": trials, **msgspec.structs.asdict(overview), "unchecked": unchecked}
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(content)) + b"\n")
    else:
        terminal.show_history(trials, overview, unchecked)


def _stored(experiment: str, names: list[str], file: str) -> dict[str, Verdict]:
    urls = [locations.join(experiment, f"{name}/{OUT_FOLDER}/{file}") for name in names]
    contents = zip(names, store_for(experiment).read_all(urls, VERDICT_BYTES), strict=True)
    return {name: verdict for name, data in contents if data and (verdict := parsed(data))}
