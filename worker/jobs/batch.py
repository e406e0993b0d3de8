"""One store transaction: what its jobs bring, written in the order that avoids deadlocks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from worker.db import commits
from worker.db.connection import Transaction
from worker.db.feed import News
from worker.db.lookup import Stored
from worker.ledger.job import NO_REPOSITORY, Job
from worker.records import Commit
from worker.settings import Settings


class Batch:
    def __init__(self, tx: Transaction, settings: Settings) -> None:
        self.tx = tx
        self.settings = settings
        self.news = News()
        # By repository, once `link` has run: the commits brought, and those of them that are new.
        self.stored: defaultdict[int, set[str]] = defaultdict(set)
        self.new: defaultdict[int, set[str]] = defaultdict(set)
        self._brought: list[tuple[Job[Any], str, int]] = []  # with sha and row ID

    def upsert(self, brought: Sequence[tuple[Job[Any], Commit]]) -> None:
        ids = commits.upsert(self.tx, [commit for _, commit in brought], self.news)
        self._brought += [(job, commit.sha, ids[commit.sha]) for job, commit in brought]

    def adopt(self, job: Job[Any], stored: Mapping[str, Stored]) -> None:
        """Gives the job's repository commits that another has already brought."""
        commits.pin(self.tx, {row.id for row in stored.values()})  # the job may read them next
        self._brought += [(job, sha, row.id) for sha, row in stored.items()]

    def has_commits_to_link(self, job: Job[Any]) -> bool:
        """If so, a query in the job's own step does not yet see them in its repository."""
        return any(bringer is job for bringer, _, _ in self._brought)

    def link(self) -> None:
        """Writes memberships, and credits each new one to a job."""
        pairs = {(id_, job.repository_id) for job, _, id_ in self._brought if job.repository}
        commits.link(self.tx, pairs, self.news)
        uncredited = self.news.pairs | {(id_, NO_REPOSITORY) for id_ in self.news.commits}
        for job, sha, id_ in self._brought:
            self.stored[job.repository_id].add(sha)
            if (id_, job.repository_id) in uncredited:
                uncredited.remove((id_, job.repository_id))
                self.new[job.repository_id].add(sha)
                job.added += 1
                job.adopted += id_ not in self.news.commits
