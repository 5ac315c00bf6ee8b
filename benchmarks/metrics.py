"""Comparing 1,000 metrics over 10,000 steps, against json.loads of the two files."""

import json

import numpy as np

from benchmarks.timing import PARSE, READ, direct, medians, python

METRICS, STEPS = 1000, 10_000


def main(scratch):
    names, values = ([f"train/metric{n}" for n in range(METRICS)], np.random.default_rng(0).random((STEPS, METRICS)))
    trial, baseline = scratch / "trial", scratch / "baseline"
    for folder in (baseline, trial):
        folder.mkdir()
        with (folder / "metrics.jsonl").open("w") as file:
            for step, row in enumerate(values):
                file.write(json.dumps({"step": step, **dict(zip(names, row.tolist(), strict=True))}) + "\n")
        values[7000, 500] += 1
    read, parse, check = medians(
        python(READ, trial, baseline), python(PARSE, trial, baseline), direct(trial, scratch, "--baseline", baseline)
    )
    assert check.findings() == [("metrics.mismatch", [])], check.findings()
    report = (scratch / "out/report.html").stat().st_size / 1e6
    print(
        f"check {check.seconds:.1f} s in {check.megabytes} MB; json.loads {parse.seconds:.1f} s,"
        f" so {check.seconds / parse.seconds:.2f}x"
        f" its time; plain read {read.seconds:.2f} s; a report of {report:.2f} MB"
    )
