"""Work that must not grow faster than its job. Each case gives its cost in buffers at two sizes."""

from functools import partial
from itertools import cycle
from statistics import mean

from tests.support.costs import Meter
from tests.support.gitiles import Generated, Gitiles, GitRepository
from tests.support.histories import Repo
from worker.query.health import backlog

_REPOSITORY = """
INSERT INTO ingest.repositories (url, host, name) VALUES (%(url)s, 'git.example', 'branches')
"""
# Two branches from commit 0: the odd numbers and the even ones.
_BRANCHES = """
WITH sha AS (SELECT n, left(md5(%(url)s || n) || md5(n::text), 40) AS sha
             FROM generate_series(0, 2 * %(size)s) n),
added AS (
    INSERT INTO ingest.commits (
        sha, tree, parents, committed_at, files_known, times_exact, subject, message)
    SELECT sha, sha, CASE WHEN n = 0 THEN '{}'
                          ELSE ARRAY[lag(sha, least(n, 2)) OVER (ORDER BY n)] END,
           to_timestamp(1e9 + n), true, true, '', ''
    FROM sha RETURNING id
), held AS (
    INSERT INTO ingest.repository_commits (commit_id, repository_id)
    SELECT id, (SELECT id FROM ingest.repositories WHERE url = %(url)s) FROM added
)
SELECT sha FROM sha WHERE n >= 2 * %(size)s - 1
"""
_FAILURES = """
WITH added AS (
    INSERT INTO ingest.jobs (
        kind, repository_id, host, revision, priority, state, error, finished_at)
    SELECT 'commit', 1, 'git.example', rpad(md5(random()::text), 40, '0'), 3, 'failed', 'No.',
           now() - interval '2 days'
    FROM generate_series(1, %(size)s) RETURNING id)
INSERT INTO ingest.staging SELECT id, 'a body' FROM added
"""
# As a request for each would have left them.
_FINISH_PATCHES = "UPDATE ingest.commits SET patch = 'stored' WHERE patch IS NULL"
_PUSHED = """
SELECT history_complete, lines_added FROM git.refs JOIN git.file_changes USING (sha) WHERE sha = %s
"""


def two_branches(meter: Meter, size: int) -> tuple[str, ...]:
    """Stores them, and returns the query for the range between their tips, with its arguments."""
    url = f"https://git.example/{size}"
    meter.ask(lambda tx: tx.run(_REPOSITORY, url=url))
    tips = meter.ask(lambda tx: tx.column(_BRANCHES, url=url, size=size))
    return "SELECT count(*) FROM git.commits_between(%s, %s, %s)", url, *tips


class Pushed:
    """A repository with so many commits, a mailmap and a DEPS file, crawled once."""

    def __init__(self, meter: Meter, host: Gitiles, size: int, *, since: bool) -> None:
        self._meter, name = meter, f"{size}-{since}"
        self._repo = Repo(meter.cluster.home / f"{name}.git")
        files = {".mailmap": "Ana <ana@example.org> <a@example.org>\n", "DEPS": "deps = {}\n"}
        self._repo.commit(name, files)
        self._since = self._repo.now + 1 if since else None
        tip = self._repo.tip()
        for _ in range(size):
            tip = self._repo.commit(files={}, parents=[tip], branch=None)
        self._repo.branch("main", tip)
        self._url = host.add(name, GitRepository(self._repo))
        meter.ingest(self._url, since=self._since)

    def cost(self, **options) -> float:
        """The mean of three pushes of one commit, after a first crawl with these options."""
        crawl = partial(self._meter.ingest, self._url, since=self._since, **options)
        self._meter.ask(lambda tx: tx.run(_FINISH_PATCHES))
        crawl()
        costs = []
        for _ in range(3):
            sha = self._repo.commit()
            costs.append(self._meter.buffers(crawl))
            expected = (self._since is None, 1 if options.get("patches") else None)
            assert self._meter.cluster.rows(_PUSHED, sha) == [expected]
        assert self._meter.cluster.failures() == []
        return mean(costs)


def idle_crawls(meter: Meter, host: Gitiles, repositories: int, ages: list[int], sample=30):
    """At each of these counts of crawls under one snapshot: a crawl's cost, and the backlog's."""
    source = Generated(5, files=1)
    urls = [host.add(f"idle{n}", source) for n in range(repositories)]
    for url in urls:
        meter.ingest(url)
    turns, done = cycle(urls), 0

    def crawl(count: int) -> None:
        for _ in range(count):
            meter.ingest(next(turns))
            meter.chores()

    with meter.cluster.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM git.commits")
        for age in ages:
            crawl(age - sample - done)
            cost, done = meter.buffers(partial(crawl, sample)) / sample, age
            yield cost, meter.buffers(partial(meter.ask, backlog.read))
    assert meter.cluster.failures() == []


def scheduler_with_failures(meter: Meter, more: int) -> int:
    """A round of its chores, after so many more old failures that have kept their bodies."""
    meter.chores()
    meter.ask(lambda tx: tx.run(_FAILURES, size=more))
    return meter.buffers(meter.chores)
