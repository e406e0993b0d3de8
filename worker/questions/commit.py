"""One commit, by any of its names."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from worker import versions
from worker.db.connection import Transaction
from worker.db.contents import Patch
from worker.errors import UsageError
from worker.jobs import content
from worker.jobs.question import Need
from worker.query import commits
from worker.query.commits import Commit
from worker.questions import ask, contains, pins, refs, resolve
from worker.questions.contains import Story
from worker.records import LinkKind

_LINKS = """
SELECT link.*, (SELECT subject FROM git.commits c WHERE c.sha = link.sha) FROM (
    SELECT false AS incoming, kind, target_sha AS sha FROM git.commit_links WHERE sha = %(sha)s
    UNION ALL
    SELECT true, kind, sha FROM git.commit_links WHERE target_sha = %(sha)s) link
ORDER BY incoming, kind, sha
"""

_IS_UNREAD_MERGE = """
SELECT cardinality(parents) > 1 AND patch IS DISTINCT FROM 'stored'
FROM ingest.commits WHERE sha = %(sha)s
"""

_REFS = "SELECT names, missing FROM ingest.containing(%(id)s, %(sha)s)"


@dataclass(frozen=True)
class Link:
    """A link by full ID from a commit's message, or `incoming` from another's."""

    incoming: bool
    kind: LinkKind
    sha: str
    subject: str | None


@dataclass(frozen=True)
class Place:
    """A commit in one repository. More refs may contain it if a commit is `missing`."""

    repository: str
    refs: list[str]
    missing: str | None
    stories: list[Story]
    as_of: str | None  # when the host last confirmed those refs


@dataclass(frozen=True)
class Details(Commit):
    """A commit with its links, and its refs and stories in each repository."""

    links: list[Link] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)


class Question(ask.Question[Commit], frozen=True):
    """With no repository, any that holds the commit will do."""

    revision: str
    deps: bool = False  # also what it pins

    def urls(self, tx: Transaction) -> list[str]:
        if self.repository:
            return super().urls(tx)
        return resolve.holders(tx, resolve.revision(tx, None, self.revision).require())[:1]

    def missing(self, tx: Transaction) -> Iterator[list[Need]]:
        found = resolve.revision(tx, self.repository, self.revision)
        yield found.needs
        sha = found.require()
        if tx.value(_IS_UNREAD_MERGE, sha=sha):
            for url in self.urls(tx):
                yield content.needs(tx, url, [Patch(sha)])
        if self.deps:
            yield pins.needs(tx, self._holder(tx), sha)

    def answer(self, tx: Transaction) -> Commit:
        found = resolve.revision(tx, self.repository, self.revision)
        (commit,) = commits.read_many(tx, [found.require()])
        pinned, notice = pins.read(tx, self._holder(tx), commit.sha) if self.deps else (None, None)
        return replace(commit, as_of=resolve.as_of(found), pins=pinned, notice=notice)

    def _holder(self, tx: Transaction) -> str:
        for url in self.urls(tx):
            return url
        raise UsageError("That commit is stored for no repository. Name one to read its pins from.")


class DetailedQuestion(Question, frozen=True):
    """Slower, since it walks the graph to the refs."""

    def answer(self, tx: Transaction) -> Details:
        commit = super().answer(tx)
        links = [Link(*row) for row in tx.rows(_LINKS, sha=commit.sha)]
        urls = self.urls(tx) if self.repository else commit.repositories
        places = [_place(tx, url, commit.sha) for url in urls]
        return Details(**vars(commit), links=links, places=places)


def _place(tx: Transaction, url: str, sha: str) -> Place:
    crawled = refs.crawled(tx, *resolve.stored_repository(tx, url))
    ((names, missing),) = tx.rows(_REFS, id=crawled.id, sha=sha)
    stories = contains.stories(tx, crawled.id, sha)
    as_of = refs.as_text(crawled.as_of(names))
    return Place(url, sorted(names, key=versions.order), missing, stories, as_of)
