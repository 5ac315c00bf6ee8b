"""Console and Slurm logs: the lines of metrics among all else that a job prints."""

from rlverdict.formats.metrics.console.log import read, recognises

__all__ = ["read", "recognises"]
