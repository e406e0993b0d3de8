"""The rolls that brought a dependency's commit into a repository, or took it out."""

from collections.abc import Iterator
from dataclasses import dataclass
from uuid import uuid4

import msgspec

from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.jobs.dependencies.carried import CarriedKind, CarriedState
from worker.jobs.question import Need
from worker.questions import ask, resolve
from worker.targets import is_id
from worker.text import command_line

_SEARCH = """
SELECT to_jsonb(s) FROM ingest.search_rolls(%(id)s, %(sha)s, '-infinity', %(quick)s) s
WHERE needs = '[]'
"""
# The time keeps it to the end of an index.
_SEARCHED = """
SELECT progress -> 'found' FROM ingest.jobs
WHERE state = 'done' AND finished_at > now() - interval '1 minute'
  AND progress ->> 'asker' = %(key)s
  AND progress #>> '{found,fix}' = %(sha)s AND progress #>> '{found,tip}' = %(tip)s
ORDER BY finished_at DESC LIMIT 1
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
    """Versions of the pins, from `first` to `last`, that may have the commit or lack it."""

    first: str
    last: str
    versions: int
    cause: str


@dataclass(frozen=True)
class Carried:
    """The rolls, oldest first. With a `problem`, as any gap is, they may be wrong or too few."""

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
    # By this, the answer finds the search that its own job made, and need not make it again.
    key: str = msgspec.field(default_factory=lambda: uuid4().hex)

    def urls(self, tx: Transaction) -> list[str]:
        own = [resolve.repository(tx, self.dependency)] if self.dependency else []
        return super().urls(tx) + own

    def missing(self, tx: Transaction) -> Iterator[list[Need]]:
        url, fix = self.urls(tx)[0], resolve.revision(tx, self.dependency, self.revision)
        tip = resolve.revision(tx, url, "HEAD")
        yield fix.needs + tip.needs
        tip.require()
        # A bare ID stays as it was given, or the job that finds it would be followed by another.
        given = self.revision.lower()
        is_bare = is_id(given) and not self.dependency and (fix.sha or given).startswith(given)
        # Only the search can tell what it lacks, so that is left to the job.
        fields = {"stage": "store", "progress": CarriedState(quick=self.quick, asker=self.key)}
        yield [Need(CarriedKind.name, url, given if is_bare else fix.require(), fields)]

    def answer(self, tx: Transaction) -> Carried:
        url = self.urls(tx)[0]
        sha = resolve.revision(tx, self.dependency, self.revision).require()
        tip = resolve.revision(tx, url, "HEAD")
        id_, _ = resolve.stored_repository(tx, url)
        found = tip.sha and (
            tx.value(_SEARCHED, key=self.key, sha=sha, tip=tip.sha)
            or tx.value(_SEARCH, id=id_, sha=sha, quick=self.quick)
        )
        if not found:
            raise NotStoredError(
                f"The answer depends on history or pins of {url} that are not stored. "
                f"To fetch them: {command_line('carried', sha, '--in', url)}"
            )
        return Carried(
            repository=url,
            sha=sha,
            rolls=[
                Roll(r["sha"], r["dependency"], r["added"], *tx.rows(_COMMIT, sha=r["sha"])[0])
                for r in found["rolls"]
            ],
            is_dependency=found["seen"],
            problem=found["obstacle"],
            as_of=resolve.as_of(tip),
            versions=found["versions"],
            unread=found["unread"],
            gaps=msgspec.convert(found["gaps"], list[Gap]),
        )
