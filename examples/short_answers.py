"""A rule of your own, in a file: rlverdict check TRIAL --plugin examples/short_answers.py"""

from collections.abc import Iterator
from typing import Any

import polars as pl

from rlverdict.plugin import Finding, check_of


def paid_for_little(trial: Any) -> Iterator[Finding]:
    """A completion of under 20 characters gets a reward of 1 or more."""
    paid = trial.samples.filter(pl.col("completion").str.len_chars() < 20, pl.col("reward") >= 1).collect()
    if len(paid):
        yield Finding.of(f"{len(paid)} very short completions are paid in full.", step=paid["step"].min())


CHECK = check_of("mine", paid_for_little)
