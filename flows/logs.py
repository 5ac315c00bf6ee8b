"""A run's log, which the UI opens first: the findings, and not the machinery."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from prefect import State, get_run_logger
from prefect.utilities.urls import url_for

from rlverdict.flows.ending import NotPassedError
from rlverdict.model.errors import RlverdictError
from rlverdict.model.text import printable
from rlverdict.model.verdict import Verdict
from rlverdict.pipeline.plan.plan import Plan
from rlverdict.report import wording
from rlverdict.report.sweep_table import SweepTable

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


def tell_what_is_used(plan: Plan) -> None:
    origin = {
        "argument": "as given" if plan.request.baselines else "kept from an earlier check",
        "policy": "by the policy",
    }
    baselines = (
        f"{', '.join(run.url for run in plan.baselines)}, {origin[plan.baselines_from]}"
        if plan.baselines_from
        else "none"
    )
    get_run_logger().info("%s", printable(f"Baseline: {baselines}. Policy: {plan.policy_url or 'the defaults'}."))


def tell_of_a_sweep(table: SweepTable, runs: Mapping[str, State[Any]]) -> None:
    """Each trial that it made a run for, by its path, and each that is broken."""
    for row in (row for row in table.worst_first if row.trial in runs or row.status == "broken"):
        line = f"{row.trial}: {row.status}. {row.headline}"
        if row.trial in runs:
            run = runs[row.trial].state_details.flow_run_id
            line += f" Run: {url_for('flow-run', obj_id=run) or run}"
        get_run_logger().log(logging.ERROR if row.status == "broken" else logging.INFO, "%s", printable(line))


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
