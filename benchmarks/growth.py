"""Time and memory at ten times the rollouts. Needs 16 GB of disk."""

import shutil

from benchmarks.events import DEFAULT_RING, FOUND, write_log
from benchmarks.timing import READ, direct, medians, python


def main(scratch):
    checks = []
    for rollouts in (25, 250):
        size = write_log(trial := scratch / "trial", rollouts=rollouts, **DEFAULT_RING)
        read, check = medians(python(READ, trial), direct(trial, scratch))
        assert check.findings() == FOUND, check.findings()
        print(
            f"{rollouts} rollouts, {size:.1f} GB: {check.seconds:.2f} s in {check.megabytes} MB;"
            f" plain read {read.seconds:.2f} s",
            flush=True,
        )
        checks.append(check)
        shutil.rmtree(trial)
    small, large = checks
    print(f"{large.seconds / small.seconds:.1f}x the time, {large.megabytes / small.megabytes:.2f}x the memory")
