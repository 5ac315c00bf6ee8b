"""Evidence for rlverdict from any PyTorch training loop. Imports neither Prefect nor polars."""

from rlverdict.record.recorder import Recorder

__all__ = ["Recorder"]
