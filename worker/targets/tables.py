"""The targets in a table, such as a CSV export."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from worker.errors import TargetError
from worker.targets import urls
from worker.targets.cells import Content, Heading, content_of, heading_of
from worker.targets.headers import Header
from worker.targets.kinds import BadLine, CommitTarget, Target
from worker.targets.lines import Lines, Row, read_rows
from worker.targets.parse import parse_target, repository_option
from worker.targets.refusals import Refusal
from worker.targets.repositories import project_name

_SAMPLE_ROWS = 50


class Columns(NamedTuple):
    targets: list[int]  # Where there are several, a row must name one commit in them all.
    repository: int | None
    named: bool  # The header itself says that these hold the commit.


class _Column(NamedTuple):
    place: int
    heading: Heading
    contents: Counter[Content]

    def mostly(self, *contents: Content) -> bool:
        return 2 * sum(self.contents[each] for each in contents) >= max(self.contents.total(), 1)

    def holds_commits(self) -> bool:
        commits = (Content.ID, Content.COMMIT_URL)
        if self.heading is Heading.COMMIT:
            return any(self.contents[each] for each in (*commits, Content.NUMBER))
        return any(self.contents[each] for each in commits) and self.mostly(
            *commits, Content.NUMBER
        )


def choose_columns(names: list[str], sample: list[Row], has_repo: bool) -> Columns:
    columns = [
        _Column(place, heading_of(name), _contents(sample, place))
        for place, name in enumerate(names)
    ]
    columns = [column for column in columns if column.heading is not Heading.NOT_THE_COMMIT]
    targets = _commit_columns(columns)
    others = [column for column in columns if column not in targets]
    if targets and has_repo:
        # A column of links may lead to bugs or builds, so it does not overrule --repo.
        others = [column for column in others if column.heading is not Heading.LINK]
    repositories = _repository_columns(others)
    if len(repositories) > 1:
        raise Refusal("several columns could be the repository. Name just one 'repository'.")
    if not targets:
        links = [column for column in columns if column.heading in (Heading.LINK, Heading.ID)]
        targets, repositories = repositories or links[:1], []
    if not targets:
        raise Refusal("no column holds commit IDs or Gitiles URLs. Name that column 'commit'.")
    return Columns(
        [column.place for column in targets],
        repositories[0].place if repositories else None,
        any(column.heading is Heading.COMMIT for column in targets),
    )


def cell_at(row: Row, place: int) -> str:
    return row.cells[place].strip() if place < len(row.cells) else ""


def _contents(sample: list[Row], place: int) -> Counter[Content]:
    return Counter(content_of(cell) for row in sample if (cell := cell_at(row, place)))


def _commit_columns(columns: list[_Column]) -> list[_Column]:
    named = [column for column in columns if column.heading is Heading.COMMIT]
    holding = [column for column in columns if column.holds_commits()]
    if chosen := [column for column in named if column in holding or not column.contents]:
        # A link beside the ID says which repository it is in.
        links = [c for c in holding if c.heading is Heading.LINK and c.mostly(Content.COMMIT_URL)]
        return chosen + links
    numbers = [c for c in columns if c.heading is Heading.ID and c.mostly(Content.NUMBER)]
    return holding or named or numbers


def _repository_columns(columns: list[_Column]) -> list[_Column]:
    named = [column for column in columns if column.heading is Heading.REPOSITORY]
    holding = [column for column in columns if column.mostly(Content.REPOSITORY_URL)]
    # Any web address can pass for a repository's, so only the heading can say that it is one.
    links = [column for column in holding if column.heading is Heading.LINK]
    return [column for column in named if column in holding] or named[:1] or links


class _Disagreement(TargetError):
    """Two columns of one row name different commits."""


def read_table(
    lines: Lines, header: Header, repo: str | None, all_repos: bool
) -> Iterator[Target | BadLine]:
    # Exports that were joined end to end repeat their header.
    rows = (row for row in read_rows(lines, header.delimiter) if not _repeats(row, header))
    first = list(islice(rows, _SAMPLE_ROWS))
    sample = [row for row in first if isinstance(row, Row)]
    try:
        table = _Table(choose_columns(header.names, sample, bool(repo)), repo, all_repos)
        table.require_unambiguous(sample)
    except Refusal as refusal:
        yield BadLine(header.number, f"no row of this table was read: {refusal}")
        return
    for row in chain(first, rows):
        try:
            yield row if isinstance(row, BadLine) else table.target(row)
        except TargetError as error:
            yield BadLine(row.number, str(error))


@dataclass(frozen=True)
class _Table:
    columns: Columns
    repo: str | None
    all_repos: bool

    def require_unambiguous(self, sample: list[Row]) -> None:
        if self.columns.named or len(self.columns.targets) == 1:
            return
        for row in sample:
            try:
                self.target(row)
            except _Disagreement:
                raise Refusal(
                    f"columns {self._numbers()} hold different commits. "
                    "Name the one to ingest 'commit'."
                ) from None
            except TargetError:
                continue

    def target(self, row: Row) -> Target:
        cells = [cell for place in self.columns.targets if (cell := cell_at(row, place))]
        if not cells:
            raise TargetError(f"column {self._numbers()} is empty. Fill it in, or remove the row.")
        if len(cells) == 1:
            return self._parse(cells[0], self._repository(row, cells[0]))
        # URLs go first, to lend their repository to the IDs beside them.
        cells.sort(key=lambda cell: "/" not in cell)
        target = self._parse(cells[0], self._repository(row, cells[0]))
        for cell in cells[1:]:
            other = self._parse(cell, getattr(target, "repository", None))
            target = self._fuller(target, other)
        return target

    def _parse(self, cell: str, repo: str | None) -> Target:
        if len(cell) < 7 and cell.isdigit():
            raise Refusal(
                "a number, or an ID that has lost its leading zeros. Export the column as text."
            ).about(cell)
        return parse_target(cell, repo=repo, all_repos=self.all_repos, allow_files=False)[0]

    def _repository(self, row: Row, target: str) -> str | None:
        place = self.columns.repository
        if place is None or "://" in target or not (cell := cell_at(row, place)):
            return self.repo
        if urls.looks_like_url(cell):
            return urls.canonical_repository(cell)
        if self.repo and _is_name_of(cell, repository_option(self.repo)):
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
        raise _Disagreement(f"columns {self._numbers()} name different commits. Keep one of them.")

    def _numbers(self) -> str:
        return " and ".join(str(place + 1) for place in sorted(self.columns.targets))


def _repeats(row: Row | BadLine, header: Header) -> bool:
    return isinstance(row, Row) and row.cells == header.names


def _is_name_of(name: str, repository: str) -> bool:
    return f"/{name.removesuffix('.git')}/".lower() in f"/{project_name(repository)}/".lower()
