"""The requests of a check. The cheap ones go first, since a large one may use up a quota."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

from worker import formats
from worker.errors import (
    DeniedError,
    IngestError,
    NotFoundError,
    ThrottledError,
    TooSlowError,
    UnreachableError,
)
from worker.formats.answers import Body
from worker.jobs.index import below
from worker.query.check.report import Page, Report
from worker.query.check.tips import Tips
from worker.records import Commit
from worker.settings import Settings
from worker.sources import credentials
from worker.sources.choice import Choice
from worker.sources.client import Client
from worker.sources.gitiles.api import GitilesRemote
from worker.sources.local_limiter import BudgetSpentError, LocalLimiter
from worker.sources.remote import Remote
from worker.targets import authenticated_url, child_repository

MOST_REQUESTS = 12
_REQUEST_SECONDS = 30
_SMALL_PAGE, _LARGE_PAGE, _LISTING = 100, 1000, 10_000
_SAMPLED_LINES = 3
_SPENT = f"Its {MOST_REQUESTS} requests were used up, by redirects or refusals."


def check(url: str, settings: Settings, *, index: bool = False) -> Report:
    """Of an index, the first repository is tried."""
    settings = replace(settings, request_seconds=min(settings.request_seconds, _REQUEST_SECONDS))
    limiter = LocalLimiter(settings, MOST_REQUESTS)
    report = Report(url, credentials.sources(authenticated_url(url), settings))
    with closing(Client(settings, limiter)) as client:
        probes = _Probes(client, limiter, report)
        try:
            probes.run(probes.first_in_index(url) if index else url)
        except BudgetSpentError:
            report.failure = _SPENT
        except IngestError as error:
            report.failure = _cause(error)
            report.answers |= limiter.sent > 0 and not isinstance(
                error, UnreachableError | TooSlowError
            )
    report.requests, report.throttled = limiter.sent, limiter.throttled
    return report


class _Probes:
    def __init__(self, client: Client, limiter: LocalLimiter, report: Report) -> None:
        self._client = client
        self._limiter = limiter
        self._report = report
        self._seconds = 0.0  # that the last answer took
        self._history: set[str] = set()  # what has been seen of the default branch
        self._longer = True  # whether it has more commits than those

    def first_in_index(self, url: str) -> str:
        names = list(below(url, formats.index(self._read(GitilesRemote(self._client, url).index))))
        self._report.repositories = len(names)
        if not names:
            raise NotFoundError("The index is empty. Check the URL, and the credentials.")
        # Gerrit's own two hold settings, and few may read them.
        ordinary = [name for name in names if name not in ("All-Projects", "All-Users")]
        return child_repository(url, min(ordinary or names))

    def run(self, url: str) -> None:
        report, choice = self._report, Choice(self._client, url, None)
        report.repository = url
        choice.run(lambda remote: self._run(remote, choice))

    def _run(self, remote: Remote, choice: Choice) -> None:
        report = self._report
        branches = self._refs(remote, "refs/heads")
        report.branches = len(branches)
        tags = self._refs(remote, "refs/tags")
        report.tags = len(tags)
        if choice.via == "git":
            report.via, report.serves_git = "git", True
            report.logs = False if choice.has_gitiles else None
            report.filters = choice.git.connection.server.filters
            return
        refs = branches | tags
        if not (name := next((name for name, sha in refs.items() if sha), None)):
            return
        try:
            head = formats.commit(self._read(lambda: remote.commit("HEAD")))
        except (NotFoundError, DeniedError):  # HEAD names a branch that is gone, or hidden
            head = formats.commit(self._read(lambda: remote.commit(name)))
        at_head = sorted(name for name, sha in branches.items() if sha == head.sha)
        usual = [name for name in at_head if name in ("refs/heads/main", "refs/heads/master")]
        report.default_branch = next(iter(usual + at_head), None)
        self._history.add(head.sha)

        commits = self._first_page(remote, head.sha) or [head]
        self._times(remote, commits)
        self._ref_cost(remote, head.sha, refs)
        if report.pages and report.pages[0].commits == _SMALL_PAGE:
            with self._noting(f"A page of {_LARGE_PAGE:,} commits"):
                self._page(remote, head.sha, _LARGE_PAGE)
        with self._noting("Git's own protocol"):
            report.serves_git = choice.refusal_of_git is None

    def _refs(self, remote: Remote, prefix: str) -> dict[str, str | None]:
        return formats.refs(self._read(lambda: remote.refs(prefix)), prefix)

    def _first_page(self, remote: Remote, head: str) -> list[Commit]:
        report = self._report
        with self._noting(f"A page of {_SMALL_PAGE} commits"):
            with suppress(DeniedError):
                commits = self._page(remote, head, _SMALL_PAGE)
                report.logs = True
                report.pages_with_files = all(
                    commit.files is not None for commit in commits if len(commit.parents) < 2
                )
                self._longer = len(commits) == _SMALL_PAGE
                return commits
            report.pages_with_files = False
        with self._noting("A log"):
            with suppress(DeniedError):
                report.logs = bool(self._listing(remote, head, 1))
                return []
            report.logs = report.pages_with_files = False
        return []

    def _page(self, remote: Remote, head: str, size: int) -> list[Commit]:
        commits = formats.commits(self._read(lambda: remote.log(head, size, files=True))).commits
        self._report.pages.append(Page(len(commits), self._seconds))
        self._history.update(commit.sha for commit in commits)
        return commits

    def _times(self, remote: Remote, commits: list[Commit]) -> None:
        probed = formats.zone_probes(commits)
        self._report.times = "unknown zone" if probed else "offsets"
        if not probed:
            return
        with self._noting("A raw commit"):
            raws = {sha: self._raw_commit(remote, sha) for sha in probed}
            shown = (commit for commit in commits if commit.sha in raws)
            utc = all(_times_of(commit) == _times_of(raws[commit.sha]) for commit in shown)
            self._report.times = "utc" if utc else "other zone"

    def _ref_cost(self, remote: Remote, head: str, refs: dict[str, str | None]) -> None:
        tips = Tips(refs, self._history)
        if self._report.logs and self._longer and tips:
            with self._noting(f"A listing of {_LISTING:,} commits"):
                tips = Tips(refs, self._history | self._listing(remote, head, _LISTING))
        if self._report.logs:
            with self._noting("The log of a tag"):
                for line in tips.samples(_SAMPLED_LINES):
                    if self._limiter.sent < MOST_REQUESTS - 2:  # for the large page, and Git
                        with suppress(NotFoundError):  # a tag of something other than a commit
                            tips.learn(line, self._listing(remote, line[0][0], _LARGE_PAGE))
            self._report.ref_cost = tips.cost()

    def _listing(self, remote: Remote, revision: str, size: int) -> set[str]:
        walk = formats.walk(self._read(lambda: remote.log(revision, size)))
        return {node.sha for node in walk.nodes}

    def _raw_commit(self, remote: Remote, sha: str) -> Commit:
        return formats.raw_commit(self._read(lambda: remote.raw_commit(sha)))

    def _read(self, request: Callable[[], Body]) -> bytes:
        try:
            body = request()
        except ThrottledError:
            body = request()  # once more, after the pause
        self._seconds = time.monotonic() - self._limiter.sent_at
        self._report.answers = True
        return body.read()

    @contextmanager
    def _noting(self, what: str) -> Iterator[None]:
        """For a request whose failure would not stop a crawl."""
        try:
            yield
        except BudgetSpentError:
            self._report.problems.append(f"{what} was not tried. {_SPENT}")
        except IngestError as error:
            self._report.problems.append(f"{what} failed: {_cause(error).partition('. ')[0]}.")


def _times_of(commit: Commit) -> list[int | None]:
    return [person.time for person in (commit.author, commit.committer) if person]


def _cause(error: IngestError) -> str:
    if isinstance(error, TooSlowError):
        return f"{str(error).partition('. ')[0]}. A crawl may wait longer than a check does."
    return str(error).replace(credentials.THEN_RETRY, ", and check again.")
