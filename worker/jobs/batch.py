"""One store transaction: what its jobs bring, written in the order that avoids deadlocks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from worker.db import commits
from worker.db.connection import Transaction
from worker.db.feed import News
from worker.db.lookup import Stored
from worker.ledger import mending
from worker.ledger.job import NO_REPOSITORY, Job
from worker.records import Commit


class Batch:
    def __init__(self, tx: Transaction) -> None:
        self.tx = tx
        self.news = News()
        self._brought: list[tuple[Job, str, int, bool]] = []  # with sha, row ID and wholeness

    def upsert(self, brought: Sequence[tuple[Job, Commit]]) -> None:
        ids = commits.upsert(self.tx, [commit for _, commit in brought], self.news)
        self._brought += [(job, c.sha, ids[c.sha], is_whole(c)) for job, c in brought]

    def adopt(self, job: Job, stored: Mapping[str, Stored]) -> None:
        """Gives the job's repository commits that another has already brought."""
        self._brought += [(job, sha, row.id, row.whole) for sha, row in stored.items()]

    def link(self) -> None:
        """Writes memberships, credits each new one to a job, and ends jobs that awaited them."""
        pairs = {(id_, job.repository_id) for job, _, id_, _ in self._brought if job.repository}
        commits.link(self.tx, pairs, self.news)
        uncredited = self.news.pairs | {(id_, NO_REPOSITORY) for id_ in self.news.commits}
        whole: defaultdict[int, dict[str, bool]] = defaultdict(dict)
        added: defaultdict[int, set[str]] = defaultdict(set)
        for job, sha, id_, complete in self._brought:
            repository = job.repository_id
            whole[repository][sha] = complete
            if (id_, repository) in uncredited:
                uncredited.remove((id_, repository))
                added[repository].add(sha)
                job.added += 1
        for repository in whole.keys() - {NO_REPOSITORY}:
            mending.commits_stored(self.tx, repository, whole[repository], added[repository])


def is_whole(commit: Commit) -> bool:
    return commit.times_exact and (commit.files is not None or len(commit.parents) > 1)
