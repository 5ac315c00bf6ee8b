"""The weights check's part of the policy."""

from __future__ import annotations

from rlverdict.model.policy import Section


class WeightsPolicy(Section):
    match_baseline: bool = False
    """Demand that the engines' weights equal the baseline's, bit for bit, at every sync."""
