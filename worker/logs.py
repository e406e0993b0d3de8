"""Logs go to standard error: JSON lines, or readable ones on a terminal."""

import logging
import os
import re
import sys
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor

from worker.errors import UsageError
from worker.settings import PREFIX
from worker.text import printable

_LEVELS = ("debug", "info", "warning", "error")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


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
        _hide_logins,
    ]
    render: list[Processor] = [structlog.processors.JSONRenderer()]
    if sys.stderr.isatty():
        plain = structlog.dev.plain_traceback
        colors = not os.environ.get("NO_COLOR")
        render = [_escape, structlog.dev.ConsoleRenderer(colors=colors, exception_formatter=plain)]
    structlog.configure(
        processors=[*describe, *render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Writer(),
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
    logging.getLogger("multiprocessing").handlers = [handler]  # billiard's does not propagate


class _Writer:
    """Unlike structlog's own, it has no lock that a fork could inherit while it is held."""

    def write(self, line: str) -> None:
        with suppress(OSError):  # a closed pipe or a full disk must not fail a job
            sys.stderr.write(line + "\n")
            sys.stderr.flush()

    debug = info = warning = error = critical = write


def _hide_logins(_logger: object, _method: str, event: EventDict) -> EventDict:
    """Our own messages hold none, but a library's may quote a URL."""
    for key, value in event.items():
        if isinstance(value, str) and "@" in value:
            event[key] = _LOGIN.sub("***@", value)
    return event


def _escape(_logger: object, _method: str, event: EventDict) -> EventDict:
    event = {key: value for key, value in event.items() if value not in (None, "")}
    for key, value in event.items():
        if isinstance(value, str):
            event[key] = printable(value, keep="\n" if key == "exception" else "")
    return event
