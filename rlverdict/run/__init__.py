"""Reading, judging and publishing one trial. Prefect's tasks and `--direct` both call these steps."""
