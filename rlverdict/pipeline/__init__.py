"""The steps from a location to a published verdict. Prefect's tasks and `--direct` both call these."""
