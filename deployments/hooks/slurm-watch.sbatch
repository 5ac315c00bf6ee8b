#!/bin/sh
# A training job that cancels itself at its first error:  sbatch --export=ALL,TRIAL=/runs/gsm8k/trial29 slurm-watch.sbatch
rm -f "$TRIAL/_SUCCESS"  # of an earlier job
# The quotes keep the variables for the moment when the command runs.
rlverdict watch "$TRIAL" --direct --resumed --on-fail 'echo "$RLVERDICT_HEADLINE" >&2; scancel "$SLURM_JOB_ID"' &
watcher=$!
srun python train.py --out "$TRIAL" || { status=$?; kill "$watcher"; exit "$status"; }
touch "$TRIAL/_SUCCESS"
wait "$watcher"  # for the final verdict, and its exit code
