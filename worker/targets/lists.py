"""Lists of targets, as people make them. In a table, `csv` splits and this chooses the columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO

from worker.errors import TargetError
from worker.targets import urls
from worker.targets.kinds import BadLine, CommitTarget, Target
from worker.targets.lines import Line, Lines, Row, read_rows, split
from worker.targets.parse import parse_target, repository_option
from worker.targets.pasted import Refusal
from worker.targets.plain import content_of, first_word, line_targets, significant
from worker.targets.repositories import project_name

_DELIMITERS = ",;\t|"
_TITLE_LINES, _SAMPLE_ROWS = 30, 50
_NUMBERED = re.compile(r"#[0-9]*[,;\t]")  # a first column of row numbers is no comment
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+s?(?![a-z])|[0-9]{4}")
_ID = re.compile(r"\b[0-9a-f]{7,40}\b")
_FILLER = {"id", "git", "gitile", "full", "short", "long", "abbreviated", "name", "list"}
_NOT_THE_COMMIT = {"parent", "tree", "blob", "change", "bug", "author", "checksum", "md"}
_HEADINGS = {
    "commit": {"commit", "sha", "hash", "hashe", "hexsha", "revision", "rev", "oid", "target"},
    "repository": {"repo", "repository", "repositorie", "remote"},
    "link": {"url", "link", "address", "project"},
    "id": {"id"},
}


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


def take_header(lines: Lines) -> tuple[Row, str] | None:
    """Consumes the header, with any title above it, and gives it with its delimiter."""
    opening: list[Line | BadLine] = []
    named = shaped = above = None
    for line in lines:
        opening.append(line)
        if isinstance(line, BadLine) or len(opening) > _TITLE_LINES:
            break
        if not (significant(line.text) or _NUMBERED.match(line.text)):
            if len(opening) == 1:  # any number of comments may come first
                opening.clear()
            continue
        if _holds_data(line.text):
            # Words that mean nothing here are still a header above a row of the same shape.
            if above and len(above[0].cells) == len(split(line.text, above[1])) > 1:
                shaped = above
            break
        delimiter = max(_DELIMITERS, key=lambda each: len(split(line.text, each)))
        header = Row(line.number, split(line.text, delimiter)), delimiter
        above = None if "/" in line.text else header
        if any(_heading(name) in _HEADINGS for name in header[0].cells):
            named = header
    found = named or shaped
    lines.put_back([line for line in opening if not found or line.number > found[0].number])
    return found


def _holds_data(text: str) -> bool:
    cells = chain([first_word(significant(text))[0]], *(split(text, d) for d in _DELIMITERS))
    first, *rest = map(content_of, cells)
    return bool(first or {"commit", "repository"}.intersection(rest))


def _heading(name: str) -> str | None:
    words = {word.lower().removesuffix("s") for word in _WORD.findall(name)}
    if words & _NOT_THE_COMMIT or ("id" in words and words & _HEADINGS["repository"]):
        return "other"
    if words.difference(_FILLER, *_HEADINGS.values()):
        return None
    return next((heading for heading, known in _HEADINGS.items() if words & known), None)


def read_table(
    lines: Lines, header: Row, delimiter: str, repo: str | None, all_repos: bool
) -> Iterator[Target | BadLine]:
    # Exports that were joined end to end repeat their header.
    rows = (
        row
        for row in read_rows(lines, delimiter)
        if isinstance(row, BadLine) or row.cells != header.cells
    )
    first = list(islice(rows, _SAMPLE_ROWS))
    sample = [row for row in first if isinstance(row, Row)]
    try:
        table = _Table(*_columns(header.cells, sample, bool(repo)), repo, all_repos)
    except Refusal as refusal:
        yield BadLine(header.number, f"no row of this table was read: {refusal}")
        return
    for row in chain(first, rows):
        try:
            yield row if isinstance(row, BadLine) else table.target(row)
        except TargetError as error:
            yield BadLine(row.number, str(error))


def _columns(names: list[str], sample: list[Row], has_repo: bool) -> tuple[list[int], int | None]:
    """The places of the targets, which in each row must agree, and of their repository."""

    def columns(*headings: str | None, mostly: tuple[str, ...] = ()) -> list[int]:
        found = [place for place, name in enumerate(names) if _heading(name) in headings]
        return [place for place in found if not mostly or holds(place, mostly)]

    def holds(place: int, contents: tuple[str, ...]) -> bool:
        found = [content_of(cell) for row in sample if (cell := row.cell(place))]
        return contents[0] in found and 2 * sum(each in contents for each in found) >= len(found)

    commits = ("commit", "number")
    if targets := columns("commit", mostly=commits):
        targets += columns("link", mostly=commits)  # beside an ID, it names the repository
    else:
        targets = columns(None, "link", "id", "repository", mostly=commits)
        if any(_differ([row.cell(place) for place in targets]) for row in sample):
            raise Refusal(
                f"columns {_numbers(targets)} hold different commits. "
                "Name the one to ingest 'commit'."
            )
    targets = targets or columns("commit") or columns("id", mostly=("number",))
    repositories = columns("repository", mostly=("repository",)) or columns("repository")[:1]
    # A column of links may lead to bugs or builds, so it does not overrule --repo.
    if not (repositories or (targets and has_repo)):
        repositories = columns("link", mostly=("repository",))
    if len(repositories) > 1:
        raise Refusal("several columns could be the repository. Name just one 'repository'.")
    if targets:
        return targets, next((place for place in repositories if place not in targets), None)
    if targets := repositories or columns("link", "id")[:1]:
        return targets, None
    raise Refusal("no column holds commit IDs or Gitiles URLs. Name that column 'commit'.")


def _differ(cells: list[str]) -> bool:
    """Whether they hold IDs that are not all short for one."""
    ids = sorted((found[0] for cell in cells if (found := _ID.search(cell.lower()))), key=len)
    return not all(ids[-1].startswith(each) for each in ids)


def _numbers(places: list[int]) -> str:
    return " and ".join(str(place + 1) for place in sorted(places))


@dataclass(frozen=True)
class _Table:
    targets: list[int]
    repository: int | None
    repo: str | None
    all_repos: bool

    def target(self, row: Row) -> Target:
        cells = [cell for place in self.targets if (cell := row.cell(place))]
        if not cells:
            raise TargetError(
                f"column {_numbers(self.targets)} is empty. Fill it in, or remove the row."
            )
        # URLs go first, to lend their repository to the IDs beside them.
        first, *others = sorted(cells, key=lambda cell: "/" not in cell)
        target = self._parse(first, self._repository(row, first))
        for cell in others:
            target = self._fuller(target, self._parse(cell, getattr(target, "repository", None)))
        return target

    def _parse(self, cell: str, repo: str | None) -> Target:
        if len(cell) < 7 and cell.isdigit():
            raise Refusal(
                "a number, or an ID that has lost its leading zeros. Export the column as text."
            ).about(cell)
        return parse_target(cell, repo=repo, all_repos=self.all_repos, allow_files=False)[0]

    def _repository(self, row: Row, target: str) -> str | None:
        if self.repository is None or "://" in target or not (cell := row.cell(self.repository)):
            return self.repo
        if urls.looks_like_url(cell):
            return urls.canonical_repository(cell)
        name = f"/{cell.removesuffix('.git')}/".lower()
        if self.repo and name in f"/{project_name(repository_option(self.repo))}/".lower():
            return self.repo
        raise Refusal(
            "the repository is neither a URL nor the one that --repo names. Give its URL."
        ).about(cell)

    def _fuller(self, one: Target, other: Target) -> Target:
        if one == other:
            return one
        if isinstance(one, CommitTarget) and isinstance(other, CommitTarget):
            short, long = sorted((one, other), key=lambda commit: len(commit.revision))
            if short.repository == long.repository and long.revision.startswith(short.revision):
                return long
        raise TargetError(f"columns {_numbers(self.targets)} name different commits. Keep one.")
