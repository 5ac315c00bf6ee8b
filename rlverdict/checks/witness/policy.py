"""The witness check's part of the policy."""

from __future__ import annotations

from typing import Literal

from rlverdict.model.policy import Section


class WitnessPolicy(Section):
    zero_advantage: Literal["absent", "either"] = "absent"
    """'either' where a KL or entropy term gives zero-advantage samples a gradient."""
    masked_samples: bool = False
    """True where the trainer masks whole samples: a loss on every cell then only warns."""
