"""Choosing a table's columns, from its header and its first rows."""

from collections import Counter
from typing import NamedTuple

from worker.targets.cells import Content, Heading, content_of, heading_of
from worker.targets.refusals import Refusal
from worker.targets.rows import Row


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
