"""`demo`: a simulated log of a collapse; then real training with one injected fault."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from rlverdict import _examples
from rlverdict._examples import collapse
from rlverdict.cli.checking import checker, show
from rlverdict.model.errors import RlverdictError, UsageError
from rlverdict.pipeline import direct
from rlverdict.pipeline.plan.request import Request

_TRAIN = Path(_examples.__file__).with_name("train.py")
_TRIALS = {"baseline": [], "healthy": [], "faulty": ["--fault", "drop-sample"]}
_MARK = ".rlverdict-demo"


def _emptied(experiment: Path) -> Path:
    if experiment.exists():
        if not (experiment / _MARK).exists():
            raise UsageError(f"{experiment} exists, and is not an earlier demo's. Choose another folder with --out.")
        shutil.rmtree(experiment)
    experiment.mkdir(parents=True)
    (experiment / _MARK).touch()
    return experiment


def demo(out: str, without_prefect: bool) -> None:
    root = Path(out).resolve()
    simulated, experiment = _emptied(root / "simulated"), _emptied(root / "copy-task")
    print("A simulated verl run, with its console log and its saves:\n")
    collapse.write(simulated / "collapse")
    request = Request.of(simulated / "collapse")
    show(request, direct.check(request))
    print("\nNow real training, with the witness.")
    for name, flags in _TRIALS.items():
        print(f"Training {name}: GRPO on a tiny transformer, two replicas. {' '.join(flags)}".rstrip(), flush=True)
        # An empty address keeps the recorder from notifying a server: the demo does the checking.
        command = [sys.executable, str(_TRAIN), str(experiment / name), *flags]
        if subprocess.run(command, env=os.environ | {"PREFECT_API_URL": ""}, check=False).returncode:
            raise RlverdictError(f"Training {name} failed; its output is above.")
    print(f"\nChecking both against the baseline{'' if without_prefect else ', through Prefect'}.", flush=True)
    verdicts = []
    with checker(without_prefect) as check:
        for name in ("healthy", "faulty"):
            request = Request.of(experiment / name, experiment / "baseline")
            verdicts.append(check(request))
            print()
            show(request, verdicts[-1])
    if [verdict.status for verdict in verdicts] != ["pass", "fail"]:
        raise RlverdictError("The healthy trial should have passed, and the faulty one failed.")
    program = (
        "rlverdict" if shutil.which("rlverdict") else shlex.quote(str(Path(sys.executable).with_name("rlverdict")))
    )
    sample = next((sample for finding in verdicts[1].findings for sample in finding.samples), 0)
    faulty = experiment / "faulty"
    print(f"\nOpen the report:    {(faulty / 'rlverdict' / 'report.html').as_uri()}")
    print(f"Follow the sample:  {program} trace {shlex.quote(os.path.relpath(faulty))} --sample {sample}")
    print(f"Open Prefect's UI:  {program} serve {shlex.quote(os.path.relpath(root))}")
