"""Where rlverdict's own files go, and which of a folder's files they are."""

from __future__ import annotations

import posixpath
import re

from rlverdict.formats.registry import kind_within
from rlverdict.model.errors import UsageError
from rlverdict.pipeline.plan.request import Request
from rlverdict.store import Entry, addresses, locations
from rlverdict.store.digest import slug
from rlverdict.store.view import View

OUT_FOLDER = locations.OUT_FOLDER
LIVE, ANNOUNCED = "live.json", "announced.json"
MANIFEST, SAMPLES_TABLE = "dump.json", "samples.parquet"
TRAIN_TABLE, EVAL_TABLE = "train_samples.parquet", "eval_samples.parquet"
DUMP_FILE = re.compile(r"rollout/-?\d+/[^/]+\.jsonl|(?:train_|eval_)?samples\.parquet")
_OUTPUT = re.compile(rf"{DUMP_FILE.pattern}|(dump|verdict|live|announced)\.json|report\.html|junit\.xml")


def out_of(request: Request) -> str:
    is_file = request.out is None and View().stat(request.trial) is not None
    return out_folder(request, (locations.parent(request.trial) or "/") if is_file else request.trial)


def out_folder(request: Request, folder: str) -> str:
    if request.out is not None:
        return request.out
    of_a_run = f"-{slug(request.run)}" if request.run else ""
    return locations.join(
        home_of(folder),
        OUT_FOLDER if folder == request.trial else f"{OUT_FOLDER}/{locations.name(request.trial)}{of_a_run}",
    )


def home_of(url: str) -> str:
    """The folder that holds a trial's or a root's outputs. For a tracker's, it is below the working directory."""
    if not addresses.is_a_trackers(url):
        return url
    return locations.normal(f"rlverdict-out/{re.sub(':/*', '/', url)}")


def is_default(out: str) -> bool:
    """A folder of this name is rlverdict's, so a file there that has the name of an output is one."""
    return locations.name(out) == OUT_FOLDER


def without_outputs(entries: list[Entry]) -> list[Entry]:
    """Also without a dump that was written elsewhere in the folder, which repeats the trajectories."""
    dumps = tuple(entry.path.removesuffix(MANIFEST) for entry in entries if entry.path.endswith(f"/{MANIFEST}"))

    def is_output(path: str) -> bool:
        in_dump = path.startswith(dumps) and any(_OUTPUT.fullmatch(path.removeprefix(dump)) for dump in dumps)
        return in_dump or path.startswith(f"{OUT_FOLDER}/") or f"/{OUT_FOLDER}/" in path

    return [entry for entry in entries if not is_output(entry.path)]


def refuse_overlap(out: str, run: str, inputs: list[str]) -> None:
    """`inputs` are the run's files. An output must neither replace one nor be taken for one."""
    real_out, real_run = locations.real(out), locations.real(run)
    inside = locations.relative(real_out, real_run)
    # A folder of inputs may itself be a link to somewhere else.
    folders = {locations.real(locations.join(run, path)).rstrip("/") for path in set(map(posixpath.dirname, inputs))}
    targets = [real_out, locations.real(locations.join(out, "rollout"))]
    holds_inputs = any(
        folder == target or locations.relative(folder, target)
        for folder in folders - {real_run}
        for target in targets
        if not locations.relative(real_run, target)
    )
    would_be_read = inside is not None and kind_within(inside) is not None
    if real_out == real_run or holds_inputs or would_be_read:
        raise UsageError(f"--out {out} holds inputs, which are never changed. Give it a folder of its own.")
