"""A process that must not outlive the one that started it."""

from __future__ import annotations

import os
import threading
import time


def end_with_parent(parent: int) -> None:
    """A parent that is killed tells no one, and its children would go on for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
