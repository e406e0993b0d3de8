"""Logs go to standard error: JSON lines, or readable ones on a terminal."""

import logging
import os
import sys

import structlog
from structlog.typing import EventDict, Processor

from worker.errors import UsageError
from worker.settings import PREFIX
from worker.text import printable

_LEVELS = ("debug", "info", "warning", "error")


def configure(default_level: str = "info") -> None:
    name = os.environ.get(PREFIX + "LOG_LEVEL", "").strip().lower() or default_level
    if name not in _LEVELS:
        raise UsageError(f"{PREFIX}LOG_LEVEL must be one of {', '.join(_LEVELS)}.")
    level = logging.getLevelNamesMapping()[name.upper()]
    describe: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,  # with no local variables, which may be secrets
    ]
    render: list[Processor] = [structlog.processors.JSONRenderer()]
    if sys.stderr.isatty():
        plain = structlog.dev.plain_traceback
        render = [_escape, structlog.dev.ConsoleRenderer(exception_formatter=plain)]
    structlog.configure(
        processors=[*describe, *render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )

    # Libraries speak only of trouble, in the same format.
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=describe,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    logging.captureWarnings(True)


def _escape(_logger: object, _method: str, event: EventDict) -> EventDict:
    for key, value in event.items():
        if isinstance(value, str):
            event[key] = printable(value, keep="\n" if key == "exception" else "")
    return event
