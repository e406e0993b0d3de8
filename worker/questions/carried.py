"""The rolls that brought a dependency's commit into a repository, or took it out."""

from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.jobs.dependencies.carried import CarriedKind, CarriedState
from worker.jobs.dependencies.readers import is_current
from worker.jobs.question import Need
from worker.ledger.job import Options
from worker.questions import ask, refs, resolve
from worker.targets import is_id
from worker.text import command_line

_DEFAULT_BRANCH = """
SELECT r.default_branch, f.history_complete FROM ingest.repositories r LEFT JOIN ingest.refs f
    ON f.repository_id = r.id AND f.name = r.default_branch COLLATE "C"
WHERE r.url = %(url)s
"""
_SEARCH = """
SELECT rolls, seen, obstacle, gaps, versions, unread
FROM ingest.search_rolls(%(id)s, %(sha)s, '-infinity', %(quick)s)
WHERE needs = '[]'
"""
_COMMIT = "SELECT subject, to_json(committed_at) #>> '{}' FROM ingest.commits WHERE sha = %(sha)s"


@dataclass(frozen=True)
class Roll:
    """A row of git.carried, with its commit's subject and time."""

    sha: str
    dependency: str
    added: bool
    subject: str
    committed_at: str | None


@dataclass(frozen=True)
class Gap:
    """Versions of the pins, from `first` to `last`, whose dependency could not be looked into."""

    first: str
    last: str
    versions: int
    cause: str


@dataclass(frozen=True)
class Carried:
    """The rolls, oldest first. With a `problem` they may be wrong, and git.carried refuses."""

    repository: str
    sha: str
    rolls: list[Roll]
    is_dependency: bool  # a repository that holds the commit is pinned there
    problem: str | None
    as_of: str | None  # when the host last confirmed the default branch
    versions: int  # of the pins, since the commit could first have come in
    unread: int  # of those; none unless the search was quick
    gaps: list[Gap]


class Question(ask.Question[Carried], frozen=True):
    """`repository` rolls the commit. Without its own, a bare ID is sought in the dependencies."""

    revision: str
    dependency: str | None = None  # the commit's own repository
    quick: bool = False  # it reads only some versions of the pins

    def urls(self, tx: Transaction) -> list[str]:
        own = [resolve.repository(tx, self.dependency)] if self.dependency else []
        return super().urls(tx) + own

    def missing(self, tx: Transaction) -> Iterator[list[Need]]:
        url, fix = self.urls(tx)[0], resolve.revision(tx, self.dependency, self.revision)
        tip = resolve.revision(tx, url, "HEAD")
        branch, is_crawled = next(iter(tx.rows(_DEFAULT_BRANCH, url=url)), (None, None))
        yield fix.needs + (tip.needs if is_crawled or not tip.sha else [])
        sha = self.revision.lower() if is_id(self.revision) and not fix.needs else fix.require()
        crawled = refs.crawled(tx, *resolve.stored_repository(tx, url))
        if not is_crawled:
            options = Options(refs=(branch or "refs/heads/*",))
            yield [crawled.crawl(tx, options)]
        elif (
            not (fix.sha and is_current(tx, crawled.id))
            or (found := self._search(tx, url, fix.sha)) is None
            or found.problem
        ):
            fields = {"stage": "store", "progress": CarriedState(quick=self.quick)}
            yield [Need(CarriedKind.name, url, fix.sha or sha, fields)]

    def answer(self, tx: Transaction) -> Carried:
        url = self.urls(tx)[0]
        sha = resolve.revision(tx, self.dependency, self.revision).require()
        is_crawled = any(complete for _, complete in tx.rows(_DEFAULT_BRANCH, url=url))
        if answer := is_crawled and self._search(tx, url, sha):
            return answer
        raise NotStoredError(
            f"The answer depends on history or pins of {url} that are not stored. "
            f"To fetch them: {command_line('carried', sha, '--in', url)}"
        )

    def _search(self, tx: Transaction, url: str, sha: str) -> Carried | None:
        """None if it needs something that is not stored."""
        id_, _ = resolve.stored_repository(tx, url)
        for found, seen, problem, gaps, *counts in tx.rows(
            _SEARCH, id=id_, sha=sha, quick=self.quick
        ):
            rolls = [
                Roll(r["sha"], r["dependency"], r["added"], *tx.rows(_COMMIT, sha=r["sha"])[0])
                for r in found
            ]
            as_of = resolve.as_of(resolve.revision(tx, url, "HEAD"))
            gaps = msgspec.convert(gaps, list[Gap])
            return Carried(url, sha, rolls, seen, problem, as_of, counts[0], counts[1], gaps)
        return None
