"""Writes a simulated verl run that diverges, with its log and tiny saves: python examples/collapse.py FOLDER"""

import pprint
import random
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

STEPS = 300
SETTINGS = {"actor_rollout_ref": {"actor": {"optim": {"lr": 2e-4}}, "rollout": {"n": 8}}}


def ramp(step: int, first: int, last: int) -> float:
    return min(1.0, max(0.0, (step - first) / (last - first)))


def write(folder: Path) -> None:
    dice, lines = random.Random(0), [*pprint.pformat(SETTINGS).splitlines(), f"Total training steps: {STEPS}"]
    for step in range(1, STEPS + 1):
        levels = {
            "actor/entropy": 0.4 + 5 * ramp(step, 185, 215),
            "actor/kl_loss": 0.01 + 2 * ramp(step, 170, 210),
            "actor/pg_loss": dice.gauss(0, 0.02),
            "actor/grad_norm": 0.3,
            "critic/score/mean": 0.25 + 0.45 * ramp(step, 0, 120) - 0.65 * ramp(step, 200, 220),
            "response_length/mean": 600.0,
        }
        row = " - ".join(f"{name}:{level * dice.gauss(1, 0.06):.3f}" for name, level in levels.items())
        lines.append(f"(TaskRunner pid=4711) step:{step} - {row}")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "slurm-4711.out").write_text("\n".join(lines) + "\n")
    for step in range(50, STEPS + 1, 50):
        (actor := folder / f"global_step_{step}/actor").mkdir(parents=True, exist_ok=True)
        save_file({"weight": np.random.default_rng(step).normal(size=(8, 8))}, actor / "model.safetensors")
    (folder / "_SUCCESS").touch()


if __name__ == "__main__":
    write(Path(sys.argv[1]))
