"""Which injected faults are caught, and how often a healthy run is accused: python -m benchmarks.scorecard"""

import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import rlverdict
from examples import train
from tests import services
from tests.simulator import Run

SEEDS, HEALTHY_REAL, HEALTHY_SIMULATED = (0, 1, 2), 20, 1000
EXPECTED = {  # the rule, and the rollout at which the fault is injected
    "drop-sample": ("witness.sample-lost", train.FAULT_AT),
    "skip-allreduce": ("weights.replica-mismatch", train.FAULT_AT),
    "apply-discarded": ("witness.unexpected-sample", train.RETRY_AT),
    "stale-engine": ("weights.engine-frozen", train.FAULT_AT),
    "mask-tool-output": ("versions.placeholder", train.FAULT_AT),
    "lr-reset": ("metrics.mismatch", train.RESUME_AT),
    "nan-reward": ("witness.nonfinite-advantage", train.FAULT_AT),
    "dead-reward": ("health.no-signal", train.FAULT_AT),
    "replay-data": ("witness.sample-repeated", train.RESUME_AT),
    "engine-misses-sync": ("weights.engine-mismatch", train.FAULT_AT),
    "shuffle-advantages": ("samples.advantage-mismatch", train.FAULT_AT),
    "shift-logprobs": ("samples.engine-gap", train.FAULT_AT),
    "wrong-temperature": ("samples.engine-gap", train.FAULT_AT),
    "one-seed": ("samples.identical", train.FAULT_AT),
}


def trained(folder, seed, fault=None):
    trial = folder / f"{fault or 'healthy'}-{seed}"
    flags = ["--seed", str(seed), *(["--fault", fault] if fault else [])]
    subprocess.run([sys.executable, train.__file__, trial, *flags], check=True, stdout=subprocess.DEVNULL)
    return trial


def simulated(seed):
    dice = random.Random(seed)
    rollouts, cells = dice.randint(4, 30), dice.randint(1, 4)
    crashes = {at: dice.randrange(cells) for at in range(1, rollouts) if cells > 1 and dice.random() < 0.15}
    chances = {
        name: dice.random() < 0.3
        for name in ("crash_tears_record", "crash_after_metrics", "warm_up", "per_token_advantages")
    }
    shape = {"ranks": dice.randint(1, 2), "ring": dice.choice([64, 128, 512]), "steps_per_rollout": dice.choice([1, 2])}
    return Run(
        seed, rollouts, cells=cells, crashes=crashes, zero_advantage_rate=dice.choice([0, 0.3]), **shape, **chances
    )


def accusations(trial):
    """Any finding is a false alarm, but for the torn record that a simulated crash really leaves."""
    return [finding.rule for finding in rlverdict.check(trial).findings if finding.rule != "input.torn-record"]


def main(folder):
    healthy = [trained(folder, seed) for seed in range(HEALTHY_REAL)]
    misses = [
        f"false alarm, real, seed {seed}: {found}"
        for seed, trial in enumerate(healthy)
        if (found := accusations(trial))
    ]
    print(f"False alarms: {len(misses)} of {HEALTHY_REAL} healthy real runs.\n", flush=True)
    print("| Fault | Caught | Rule | Rollouts late | Verdict | Other rules |\n| --- | --- | --- | --- | --- | --- |")
    for fault in train.FAULTS:
        (rule, injected), delays, statuses, others = EXPECTED[fault], [], set(), set()
        for seed in SEEDS:
            baseline = healthy[seed] if rule == "metrics.mismatch" else None
            verdict = rlverdict.check(trained(folder, seed, fault), baseline=baseline)
            if found := [finding for finding in verdict.findings if finding.rule == rule]:
                delays.append(found[0].step - injected)
            else:
                misses.append(f"missed: {fault}, seed {seed}")
            statuses.add(verdict.status)
            others |= {f"`{finding.rule}`" for finding in verdict.findings if finding.rule != rule}
        cells = (
            f"`{fault}`",
            f"{len(delays)} of {len(SEEDS)}",
            f"`{rule}`",
            ", ".join(map(str, delays)),
            "/".join(statuses),
            ", ".join(sorted(others)),
        )
        print(f"| {' | '.join(cells)} |", flush=True)
    before = len(misses)
    for seed in range(HEALTHY_SIMULATED):
        simulated(seed).write(trial := folder / "simulated")
        misses += [f"false alarm, simulated, seed {seed}: {found}"] if (found := accusations(trial)) else []
        shutil.rmtree(trial)
    print(f"\nFalse alarms: {len(misses) - before} of {HEALTHY_SIMULATED:,} healthy simulated runs.", *misses, sep="\n")
    return bool(misses)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        services.isolate(Path(scratch, "home"))
        sys.exit(main(Path(scratch)))
