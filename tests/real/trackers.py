"""Log one small run with each real tracker library, offline: python trackers.py OUT"""

import math
import os
import subprocess
import sys
from pathlib import Path

STEPS, NAN_FROM = 40, 31


def row(step):
    # Long enough for W&B's and SwanLab's records to cross the blocks of their files.
    layers = {f"layers/{n}/norm": step + n / 8 for n in range(30)}
    return {"train/loss": math.nan if step >= NAN_FROM else 1 / step, "train/reward": (step - 1) / 64, **layers}


def wandb(out):
    import wandb

    with wandb.init(
        dir=out,
        mode="offline",
        project="test",
        config={"optim": {"lr": 0.5}, "api_key": "x"},
        settings={"x_disable_stats": True},
    ) as run:
        run.config.update({"seed": 3})
        for step in range(1, STEPS + 1):
            run.log({"system": {"load": step}, "table": wandb.Histogram([1, 2, step])})
            run.log({"train/global_step": step, **row(step), "note": "x" * 40_000 * (step == 5)})


def swanlab(out):
    import swanlab

    swanlab.init(project="test", mode="offline", log_dir=str(out / "swanlog"))
    for step in range(1, STEPS + 1):
        swanlab.log(row(step), step=step)
    swanlab.finish()


def mlflow(uri, name=None):
    import mlflow

    mlflow.set_tracking_uri(uri)
    mlflow.set_experiment("test")
    with mlflow.start_run(run_name=name):
        mlflow.log_param("loss", "a setting")
        for step in range(1, STEPS + 1):
            mlflow.log_metrics(row(step), step=step)


def failing(root, environment):
    """Each ends as a job does that raises an exception."""
    start = "import sys, wandb, mlflow; rows = [{'loss': 1 / step} for step in range(1, 9)]\n"
    logging = "with mlflow.start_run():\n [mlflow.log_metrics(row, step) for step, row in enumerate(rows)]\n "
    scripts = {
        "wandb": "run = wandb.init(dir=sys.argv[1], mode='offline'); [run.log(row) for row in rows]\n",
        "mlflow-files": f"mlflow.set_tracking_uri(f'{{sys.argv[1]}}/mlruns'); mlflow.set_experiment('t')\n{logging}",
        "mlflow-database": f"mlflow.set_tracking_uri(f'sqlite:///{{sys.argv[1]}}/mlflow.db')\n{logging}",
    }
    for name, script in scripts.items():
        (out := root / "failed" / name).mkdir(parents=True)
        Path("train.py").write_text(f"{start}{script}raise MemoryError('no room for the batch')\n")
        done = subprocess.run([sys.executable, "train.py", out], capture_output=True, text=True, env=environment)
        assert "no room for the batch" in done.stderr, done.stderr


if __name__ == "__main__":
    root = Path(sys.argv[1]).resolve()
    settings = {"WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_ALLOW_FILE_STORE": "true"}
    homes = dict.fromkeys(("HOME", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"), str(root / ".home"))
    os.environ.update(settings, **homes, DO_NOT_TRACK="1")
    for name in ("wandb", "swanlab", "mlflow-files", "mlflow-database", ".home"):
        (root / name).mkdir(parents=True)
    os.chdir(root / ".home")
    failing(root, dict(os.environ))
    wandb(root / "wandb")
    swanlab(root / "swanlab")
    mlflow((root / "mlflow-files/mlruns").as_uri())
    mlflow(f"sqlite:///{root}/mlflow-database/mlflow.db")

    (root / "team").mkdir()
    for name in ("first", "second"):
        mlflow(f"sqlite:///{root}/team/mlflow.db", name)
