"""Lists of targets, as people make them."""

from collections.abc import Iterator
from typing import BinaryIO

from worker.errors import TargetError
from worker.targets.kinds import BadLine, Target
from worker.targets.lines import Lines
from worker.targets.parse import repository_option
from worker.targets.plain import line_targets
from worker.targets.tables import read_table, take_header


def read_list(
    stream: BinaryIO, *, repo: str | None = None, all_repos: bool = False
) -> Iterator[Target | BadLine]:
    """Each target, or each line that is none, in order. Only a wrong `repo` raises."""
    if repo:
        repository_option(repo, for_documents=True)
    lines = Lines(stream)
    header = take_header(lines)
    if header and len(header[0].cells) > 1:
        yield from read_table(lines, *header, repo, all_repos)
        return
    for line in lines.rest():
        if isinstance(line, BadLine):
            yield line
            continue
        try:
            yield from line_targets(line.text, repo, all_repos)
        except TargetError as error:
            yield BadLine(line.number, str(error))
