"""Plan, read, judge, combine and publish: one sequence, for `--direct`, Prefect and a running trial."""
