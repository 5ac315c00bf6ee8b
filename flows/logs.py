"""A run's log, which the UI opens first: the findings, and not the machinery."""

from __future__ import annotations

import logging

from prefect import get_run_logger

from rlverdict.flows.ending import NotPassedError
from rlverdict.model.errors import RlverdictError
from rlverdict.model.text import printable
from rlverdict.model.verdict import Verdict
from rlverdict.report import wording

_ENTRIES = 20
_LEVELS = {"error": logging.ERROR, "gap": logging.WARNING, "warning": logging.WARNING, "waived": logging.WARNING}


def tell(verdict: Verdict, report: str) -> None:
    logger, (entries, cut) = get_run_logger(), wording.entries(verdict, _ENTRIES)
    for entry in entries:
        head = ", ".join(filter(None, (entry.place, entry.label)))
        records = f" ({', '.join(map(str, entry.evidence[:2]))})" if entry.evidence else ""
        logger.log(_LEVELS.get(entry.tone, logging.INFO), "%s", printable(f"{head}: {entry.message}{records}"))
    if cut:
        logger.info("And %d more, in the report.", cut)
    logger.info("%s", ", ".join(f"{name}: {check.status}" for name, check in verdict.checks.items()))
    logger.info("Report: %s", printable(report))


def quieten() -> None:
    logging.getLogger("prefect.task_runs").addFilter(_is_news)
    for name in ("prefect.engine", "prefect.flow_runs"):
        logging.getLogger(name).addFilter(_is_no_verdict)


def _is_news(record: logging.LogRecord) -> bool:
    """The graph shows that our tasks completed. Other flows in this process keep their lines."""
    is_ours = str(getattr(record, "flow_name", "")).startswith("rlverdict-")
    return not (is_ours and record.levelno <= logging.INFO and str(record.msg).startswith("Finished in state"))


def _is_no_verdict(record: logging.LogRecord) -> bool:
    """A worker raises a failed run's result, and would log it as a crash."""
    return not (record.exc_info and isinstance(record.exc_info[1], NotPassedError | RlverdictError))
