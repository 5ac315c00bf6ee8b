#!/bin/sh
# For EpilogSlurmctld in slurm.conf, which runs once a job. A job opts in through its comment:
#   sbatch --comment=rlverdict=s3://runs/gsm8k/trial29 train.sbatch
# Slurm gives an epilogue neither a search path nor the job's environment, so set these two here.
: "${PREFECT_API_URL:=http://127.0.0.1:4200/api}"
: "${RLVERDICT:=/opt/rlverdict/bin/rlverdict}"
export PREFECT_API_URL

case "${SLURM_JOB_COMMENT:-}" in
  rlverdict=*) "$RLVERDICT" notify -- "${SLURM_JOB_COMMENT#rlverdict=}" ;;
esac
exit 0  # if the server is down, the next sweep catches the trial
