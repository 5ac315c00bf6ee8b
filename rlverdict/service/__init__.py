"""Many trials over time: the sweep, and the watch over running ones. Nothing here needs Prefect."""

QUIET_SECONDS = 3600.0
CONCURRENCY = 4
