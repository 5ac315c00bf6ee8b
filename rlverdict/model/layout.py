"""What the names of folders say: which are part of a trial, and which one job's."""

from __future__ import annotations

import posixpath
import re
from functools import lru_cache

CHECKPOINT = re.compile(r"(tmp-|last-)?(checkpoint|ckpt|global_step|iter|step)([-_]?\d+|-last|-best)?")
# Folders that trainers and trackers write into.
OUTPUT = re.compile(
    r"checkpoints|ckpts|tensorboard\w*|tb(_logs?)?|logs?|logging|wandb|files|swanlog|mlruns|lightning_logs|metrics|runs"
    r"|outputs?|exports|dashboard|dump_details|dumped_data|token_exports|events|trajectories|completions|generations"
    r"|samples|(eval-)?rollouts?(_data)?|train_data"
)
# Folders for one part of the training, one process, or one copy of the model.
_SHARE = re.compile(
    r"train|eval|evals|validation|val|test|actor|critic|trainer|orchestrator|(rank|worker|node|gpu)[-_]?\d+"
    r"|([a-z]+[-_])?(step|epoch|iter)[-_]?\d+|(best|last|final|merged)([-_](model|checkpoint|ckpt|adapter|lora))?"
)
# Folders that tools make anew at each launch.
_LAUNCH = (
    r"exp_\d{3}|version_\d+|v\d+-\d{8}-\d{6}|[A-Z][a-z]{2}\d\d_\d\d[^/]*|(offline-)?run-\d{8}_\d{6}-[^/]+|latest-run"
)
# Folders that people make at each launch. Under a root they may just as well name trials.
JOB = re.compile(
    rf"{_LAUNCH}|(job|attempt|launch|slurm|restart|resumed?)([-_]?\d+)?|[0-9a-f]{{32}}"
    r"|\d{4}-?\d\d-?\d\d([-_T]?\d\d[-:_]?\d\d([-:_]?\d\d)?)?|\d\d-\d\d-\d\d"
)
_PART = re.compile(f"{CHECKPOINT.pattern}|{OUTPUT.pattern}|{_SHARE.pattern}|{_LAUNCH}")
_LAUNCH_FOLDER = re.compile(f"((?:.*/)?(?:{JOB.pattern}))/", re.DOTALL)
_MLFLOW = re.compile(r"(^|/)[0-9a-f]{32}/metrics/.*")
_TRACKED = re.compile(r"run-\d{8}_\d{6}-([^/]+)/|run-(\w+)\.(?:wandb|swanlab)")
# What differs between the files, or the folders, that a launch script names for each job.
_LAUNCH_MARK = re.compile(
    r"(?<=tfevents).*|(?<=^run-)\w+(?=\.(wandb|swanlab))|[-_.]?(\d{4}-?\d\d-?\d\d|\d{4}T)([-_T]?\d\d[-:_]?\d\d([-:_]?\d\d)?)?"
    r"|(?<=slurm)[-_]\d+|[-_.]\d{5,}|[-_.](resumed?|restart|attempt|continued?|part)[-_]?\d*"
)


def is_made_by_a_tool(folder_name: str) -> bool:
    return any(re.fullmatch(names, folder_name) for names in (CHECKPOINT, OUTPUT, _LAUNCH))


def is_part_of_a_trial(folder_name: str) -> bool:
    return bool(_PART.fullmatch(folder_name))


@lru_cache(maxsize=1 << 14)
def run_folder(path: str) -> str:
    """The folder of the run that a file belongs to, whichever job, process and tool wrote it."""
    folders = posixpath.dirname(_MLFLOW.sub(r"\1metric", path)).split("/")
    own = (name for name in folders if name and not is_part_of_a_trial(name) and not JOB.fullmatch(name))
    return "/".join(_LAUNCH_MARK.sub("", name) for name in own)


def series(path: str) -> str:
    """Equal for the files that one writer opens in job after job, if their names give their order."""
    names = [name for name in path.split("/") if not CHECKPOINT.fullmatch(name)]
    return "/".join("#" if JOB.fullmatch(name) else _LAUNCH_MARK.sub("#", name) for name in names)


def tracked_run(path: str) -> str:
    """The id that W&B or SwanLab gave the run of a file, if any."""
    match = _TRACKED.search(path)
    return match[1] or match[2] if match else ""


def job_folder(path: str) -> str:
    """The folder that holds a job's checkpoints."""
    above, name = posixpath.split(posixpath.dirname(path))
    return above if CHECKPOINT.fullmatch(name) else posixpath.dirname(path)


def launch_folder(path: str) -> str:
    """The innermost folder above a file that one launch made for itself, if there is one."""
    match = _LAUNCH_FOLDER.match(path)
    return match[1] if match else ""
