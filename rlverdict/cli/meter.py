"""Progress on stderr, once the work has taken long enough to need it."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rlverdict.pipeline import progress


@contextmanager
def meter() -> Iterator[None]:
    """A terminal gets one line that is redrawn; a log gets a line every half minute."""
    live, done, start = sys.stderr.isatty(), threading.Event(), time.monotonic()

    def show() -> None:
        while not done.wait(0.5 if live else 30):
            read, total = progress.so_far()
            stage = f"read {min(read, total) / 1e6:,.0f} of {total / 1e6:,.0f} MB" if total > 1e6 else "working"
            line = f"rlverdict: {stage}, {time.monotonic() - start:.0f} s"
            sys.stderr.write(f"\r{line}\x1b[K" if live else f"{line}\n")
            sys.stderr.flush()
        if live:
            sys.stderr.write("\r\x1b[K")
            sys.stderr.flush()

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
