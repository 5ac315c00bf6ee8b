"""A place in a trial's files."""

from __future__ import annotations

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, defer_build=True)


class Citation(Frozen):
    """A record that a person can open to verify a finding."""

    path: str
    """Relative to the trial, or to `baseline` where that is set."""
    line: int | None = None
    baseline: str | None = None

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}:{self.line}"
        return f"{place} (baseline)" if self.baseline else place
