"""A process that must not outlive the one that started it."""

from __future__ import annotations

import os
import signal
import threading
import time


def end_with_parent(parent: int, with_its_group: bool = False) -> None:
    """A parent that is killed tells no one, and its children would go on for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        if with_its_group:
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
