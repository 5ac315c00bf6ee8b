"""The versions check's part of the policy."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from rlverdict.model.policy import NonNegative, Section, Text


class VersionsPolicy(Section):
    max_span: NonNegative | None = None
    max_staleness: NonNegative | None = None
    default_version: NonNegative | None = None
    tokenizer: Text | None = None
    """A tokenizer.json or its folder, relative to the policy, or a name on the Hugging Face Hub."""
    frozen_after: Annotated[int, Field(ge=2)] = 5
