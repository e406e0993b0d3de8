"""The command, with a parser that never returns from C code for a commit that says "stuck"."""

import ctypes

from worker import formats
from worker.cli import main

parse = formats.commit


def parse_or_hang(body):
    commit = parse(body)
    while "stuck" in commit.message:
        ctypes.PyDLL(None).sleep(600)  # keeps the interpreter's lock
    return commit


if __name__ == "__main__":
    formats.commit = parse_or_hang
    main()
