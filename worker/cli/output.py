"""Results go to standard output, and everything else to standard error. Text stays text."""

import errno
import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from importlib import import_module

from worker.errors import PermanentError
from worker.hints import hint
from worker.render import table
from worker.text import printable


def say(message: str) -> None:
    print(printable(hint(message)), file=sys.stderr)


def print_lines(*lines: str) -> None:
    for line in lines:
        print(printable(hint(line)))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=_as_builtin))


def print_table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for line in table.lines(names, rows):
        print(line)


@contextmanager
def delivered() -> Iterator[None]:
    """Sees the results out of their buffer. A full disk is an error, and a closed pipe an exit."""
    try:
        try:
            yield
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE):
            raise
        # Python would try the rest of the buffer again at exit, and print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if error.errno == errno.EPIPE:
            sys.exit(1)
        raise PermanentError(
            f"Cannot write {error.filename or 'the output'}: {error.strerror}. "
            "Make room, and run this again."
        ) from None


def _as_builtin(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    return import_module("msgspec").to_builtins(value)  # here, to keep `--help` quick
