"""The recorder's share of a step of the example: the time inside its calls and hooks, on rank 0."""

import contextlib
import statistics
import subprocess
import sys
import time
from collections import Counter

import torch.distributed as dist

from examples import train
from rlverdict.record import Recorder, witness

SPENT = Counter()


def clocked(function, name):
    def wrapper(*arguments, **options):
        start = time.perf_counter()
        try:
            return function(*arguments, **options)
        finally:
            SPENT[name] += time.perf_counter() - start

    return wrapper


def replica(rank, meeting_place, out):
    for name in ("begin_rollout", "log_metrics", "end_rollout", "log_engines", "log_trajectories", "_stepped"):
        setattr(Recorder, name, clocked(getattr(Recorder, name), "recorder"))
    witness.Witness.hook = clocked(witness.Witness.hook, "recorder")
    witness._Probe.backward = staticmethod(clocked(witness._Probe.backward, "recorder"))
    Recorder._barrier = clocked(Recorder._barrier, "waiting")
    dist.all_gather_object = clocked(dist.all_gather_object, "waiting")
    batch = Recorder.batch

    @contextlib.contextmanager
    def clocked_batch(*arguments):
        with contextlib.ExitStack() as stack:
            clocked(stack.enter_context, "recorder")(batch(*arguments))
            yield

    Recorder.batch = clocked_batch
    train.join(rank, meeting_place)
    job, rows = train.Job(out, 0, None), []
    for rollout in range(train.ROLLOUTS):
        SPENT.clear()
        clocked(job.train, "step")(rollout)
        rows.append((SPENT["step"], SPENT["recorder"], SPENT["waiting"]))
    if not rank:
        step, own, waiting = (1000 * statistics.median(column) for column in zip(*rows, strict=True))
        print(
            f"a step takes {step:.0f} ms, the recorder {own:.1f} ms ({own / step:.1%}),"
            f" of which {waiting:.1f} ms is waiting for the other rank"
        )


def main(scratch):
    subprocess.run([sys.executable, "-m", "benchmarks.recorder", scratch / "trial"], check=True)
    start = time.perf_counter()
    subprocess.run([sys.executable, train.__file__, scratch / "whole"], check=True)
    print(f"the whole example: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    sys.exit(train.launch(replica, sys.argv[1]))
