"""Evidence for rlverdict from any PyTorch training loop. Beside torch, it needs only msgspec and xxhash."""

from rlverdict.record.guarding import guard
from rlverdict.record.recorder import Recorder
from rlverdict.record.terms import Terms
from rlverdict.record.trl import attach

__all__ = ["Recorder", "Terms", "attach", "guard"]
