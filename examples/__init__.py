"""Runnable examples. They install as `rlverdict._examples`, for `rlverdict demo`."""
