"""The command. Each subcommand imports what it needs when it runs, so that `--help` and `notify` start at once."""

from __future__ import annotations

import gc
import os
import sys
import traceback

from rlverdict.cli import streams
from rlverdict.model.errors import RlverdictError
from rlverdict.model.text import printable


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and no check needs them
    gc.set_threshold(50_000)  # evidence is many small objects without cycles
    from rlverdict.cli.commands import app

    streams.harden()
    try:
        app(prog_name="rlverdict")
    except Exception as error:
        # Exit 1 means that the trial failed, so nothing else may end with it.
        if os.environ.get("RLVERDICT_DEBUG"):
            traceback.print_exception(error)
        known = isinstance(error, RlverdictError)
        text = (
            str(error) if known else f"Internal error ({type(error).__name__}: {error}). RLVERDICT_DEBUG=1 shows where."
        )
        print(f"rlverdict: {printable(text)}", file=sys.stderr)
        sys.exit(error.exit_code if isinstance(error, RlverdictError) else RlverdictError.exit_code)
    finally:
        gc.freeze()  # or Python, as it exits, walks every object in search of cycles
