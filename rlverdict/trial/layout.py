"""What the names of a trial's folders say: which are a tool's, and which one job's."""

from __future__ import annotations

import posixpath
import re
from functools import lru_cache

# Folders that trainers and trackers make inside a trial.
TOOL_FOLDER = (
    r"(tmp-|last-)?checkpoint([-_]?\d*|-last|-best)|checkpoints|ckpts?|(global_step|iter|step)_\d+|tensorboard\w*"
    r"|tb(_logs?)?|logs?|logging|wandb|files|swanlog|mlruns|lightning_logs|metrics|runs|dashboard|dump_details"
)
# Folders that they make anew at each launch.
JOB_FOLDER = (
    r"exp_\d{3}|version_\d+|(job|attempt|launch|slurm|restart|resumed?)([-_]?\d+)?|v\d+-\d{8}-\d{6}"
    r"|[A-Z][a-z]{2}\d\d_\d\d[^/]*|(offline-)?run-\d{8}_\d{6}-[^/]+|latest-run|[0-9a-f]{32}"
    r"|\d{4}-?\d\d-?\d\d([-_T]?\d\d[-:_]?\d\d([-:_]?\d\d)?)?|\d\d-\d\d-\d\d"
)
_OF_THE_RUN = re.compile(f"{TOOL_FOLDER}|{JOB_FOLDER}")
_LAUNCH_FOLDER = re.compile(f"((?:.*/)?(?:{JOB_FOLDER}))/", re.DOTALL)
_CHECKPOINT = re.compile(r"(^|/)(tmp-|last-)?(checkpoint|ckpt|global_step|step)([-_]?\d+|-last|-best)?$")
_MLFLOW = re.compile(r"(^|/)[0-9a-f]{32}/metrics/.*")
# What differs between the files, or the folders, that a launch script names for each job.
_LAUNCH_MARK = re.compile(
    r"(?<=tfevents).*|(?<=^run-)\w+(?=\.(wandb|swanlab))|[-_.]?(\d{4}-?\d\d-?\d\d|\d{4}T)([-_T]?\d\d[-:_]?\d\d([-:_]?\d\d)?)?"
    r"|(?<=slurm)[-_]\d+|[-_.]\d{5,}|[-_.](resumed?|restart|attempt|continued?|part)[-_]?\d*"
)


@lru_cache(maxsize=1 << 14)
def run_folder(path: str) -> str:
    """The folder of the run that a file belongs to, whichever job and tool wrote it."""
    folders = posixpath.dirname(_MLFLOW.sub(r"\1metric", path)).split("/")
    return "/".join(_LAUNCH_MARK.sub("", name) for name in folders if name and not _OF_THE_RUN.fullmatch(name))


@lru_cache(maxsize=1 << 14)
def series(path: str) -> tuple[str, str]:
    """Equal for the files that one writer of one run opens in job after job."""
    return run_folder(path), _LAUNCH_MARK.sub("", posixpath.basename(path))


def job_folder(path: str) -> str:
    """The folder that holds a job's checkpoints."""
    return _CHECKPOINT.sub("", posixpath.dirname(path))


def launch_folder(path: str) -> str:
    """The innermost folder above a file that one launch made for itself, if there is one."""
    match = _LAUNCH_FOLDER.match(path)
    return match[1] if match else ""
