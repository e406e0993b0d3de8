"""Commands in messages, as the user can paste them: `./run` puts no gitiles-ingest on the path."""

import os
import re
import shlex

from worker.settings import PREFIX

# The program's name where it starts a command, and not where it ends a URL or a path.
_PROGRAM = re.compile(r"(?<![^ `])gitiles-ingest(?= [a-z])")


def program() -> str:
    return shlex.quote(os.environ.get(f"{PREFIX}COMMAND") or "gitiles-ingest")


def hint(message: str) -> str:
    """Only for the product's own words, and never a commit's."""
    return _PROGRAM.sub(lambda _: program(), message)
