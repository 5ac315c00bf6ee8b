"""The trials under a root, and giving each a current verdict."""

QUIET_SECONDS = 3600.0
CONCURRENCY = 4
