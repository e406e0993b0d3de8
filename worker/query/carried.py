"""The rolls that brought a dependency's commit into a repository, or took it out."""

from dataclasses import dataclass

from worker.db.connection import Transaction

_IS_CRAWLED = """
SELECT true FROM ingest.repositories r JOIN ingest.refs f
    ON f.repository_id = r.id AND f.name = r.default_branch COLLATE "C"
WHERE r.url = %(repository)s AND f.history_complete
"""
_DEFAULT = "SELECT default_branch FROM ingest.repositories WHERE url = %(repository)s"
_SEARCH = """
SELECT rolls, seen, obstacle FROM ingest.search_rolls(
    ingest.repository_id(%(repository)s), %(sha)s, '-infinity')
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
class Carried:
    """The rolls, oldest first. With a `problem` they may be wrong, and git.carried refuses."""

    repository: str
    sha: str
    rolls: list[Roll]
    is_dependency: bool  # a repository that holds the commit is pinned there
    problem: str | None

    @property
    def has_it(self) -> bool:
        return bool(self.rolls) and self.rolls[-1].added


def is_crawled(tx: Transaction, repository: str) -> bool:
    return bool(tx.value(_IS_CRAWLED, repository=repository))


def default_branch(tx: Transaction, repository: str) -> str | None:
    branch: str | None = tx.value(_DEFAULT, repository=repository)
    return branch


def read(tx: Transaction, repository: str, sha: str) -> Carried | None:
    """None if the search needs something that is not stored."""
    for found, seen, obstacle in tx.rows(_SEARCH, repository=repository, sha=sha):
        rolls = [
            Roll(r["sha"], r["dependency"], r["added"], *tx.rows(_COMMIT, sha=r["sha"])[0])
            for r in found
        ]
        return Carried(repository, sha, rolls, seen, obstacle)
    return None
