"""What `worker.connect()` returns."""

import os
import subprocess
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import date
from functools import cache, partial
from typing import Self
from uuid import UUID, uuid4

from worker.control import option_values
from worker.control.submit import submit
from worker.db.connection import OUTAGES, Database, Transaction, describe_outage
from worker.errors import FetchError, NotStoredError, ServiceError, TargetError, UsageError
from worker.ledger import leases
from worker.ledger.job import Options
from worker.pipeline.queues import wake_workers
from worker.query import feed, job_status
from worker.query.commits import Commit
from worker.query.feed import FeedEntry
from worker.query.job_status import JobStatus
from worker.query.reading import reading
from worker.questions import (
    affected,
    ask,
    bisect,
    carried,
    commit,
    contains,
    log,
    resolve,
    search,
    suspects,
)
from worker.questions.affected import Affected
from worker.questions.ask import Answer, Question
from worker.questions.bisect import Bisection
from worker.questions.carried import Carried
from worker.questions.contains import Containment, RefStatus
from worker.questions.log import Log, LogEntry
from worker.questions.search import Hit
from worker.questions.suspects import Suspects
from worker.records import Via
from worker.runtime import services
from worker.targets import Target
from worker.targets.names import UrlOf, parse_named

_Targets = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_BATCH = 1000
_NO_WORKER = "No worker is running, so the jobs do not move. Run: gitiles-ingest up"


class LogEntries(Iterator[LogEntry]):
    """A range's entries. `as_of` is when the host last confirmed the refs at its ends."""

    def __init__(self, found: Log) -> None:
        self.as_of, self.backwards = found.as_of, found.backwards
        self.unread_merges, self.unchecked = found.unread_merges, found.unchecked
        self._entries = iter(found.entries)

    def __next__(self) -> LogEntry:
        return next(self._entries)


class RefStatuses(list[RefStatus]):
    """The refs that fit the globs in `covers`. `as_of` is when the host last confirmed them."""

    def __init__(self, found: Containment) -> None:
        super().__init__(found.only_change().refs)
        self.as_of, self.covers = found.as_of, found.covers


class Connection:
    """One connection to Postgres, on which threads take turns.

    No transaction stays open between two items of an iterator, so a loop may ask other questions.
    A question reads what is stored. With `fetch=True` it first fetches, as its command does.
    """

    def __init__(self) -> None:
        stack = ExitStack()
        running = stack.enter_context(services.connect())
        running.database.close()  # for one with a name of its own in pg_stat_activity
        database = stack.enter_context(closing(Database(running.settings, name="python")))
        self._running = replace(running, database=database)
        self._close = weakref.finalize(self, stack.close)  # also if a notebook never closes it
        self._turn = threading.RLock()
        self._environment = dict(os.environ)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    def commit(
        self, sha: str, repository: str | None = None, *, deps: bool = False, fetch: bool = False
    ) -> Commit:
        """One commit with its files, by its ID, short ID or position; or by a repository's ref."""
        return self._ask(commit.Question(repository, sha, deps), fetch)

    def log(
        self,
        repository: str,
        old: str,
        new: str,
        *,
        deps: bool = False,
        paths: str | Iterable[str] = (),
        net: bool = False,
        merges: bool = True,
        fetch: bool = False,
    ) -> LogEntries:
        """The commits of old..new, newest first, as `git.log` has them at the time of the call."""
        question = log.Question(repository, old, new, _strings(paths), deps, net, merges=merges)
        return LogEntries(self._ask(question, fetch))

    def contains(
        self, repository: str, revision: str, *, refs: str | Iterable[str] = (), fetch: bool = False
    ) -> RefStatuses:
        """Whether each ref has a change, lacks it or has reverted it, in version order."""
        question = contains.Question(repository, revision, _strings(refs))
        return RefStatuses(self._ask(question, fetch))

    def carried(
        self,
        repository: str,
        revision: str,
        *,
        dependency: str | None = None,
        quick: bool = False,
        fetch: bool = False,
    ) -> Carried:
        """The rolls in `repository` that brought a dependency's commit in, or took it out."""
        return self._ask(carried.Question(repository, revision, dependency, quick), fetch)

    def suspects(
        self,
        repository: str,
        old: str,
        new: str,
        failure: str = "",
        *,
        deps: bool = True,
        paths: str | Iterable[str] = (),
        limit: int | None = 10,
        fetch: bool = False,
    ) -> Suspects:
        """The commits of old..new and of its rolls, with the likeliest cause of a failure first."""
        question = suspects.Question(repository, old, new, failure, _strings(paths), deps, limit)
        return self._ask(question, fetch)

    def bisect(
        self,
        repository: str,
        old: str,
        new: str,
        *,
        good: str | Iterable[str] = (),
        bad: str | Iterable[str] = (),
        skip: str | Iterable[str] = (),
        deps: bool = True,
        fetch: bool = False,
    ) -> Bisection:
        """The next build to test between the good `old` and the bad `new`, or the culprit."""
        marks = _strings(good), _strings(bad), _strings(skip)
        return self._ask(bisect.Question(repository, old, new, *marks, deps), fetch)

    def affected(
        self,
        repository: str,
        revision: str,
        *,
        introduced: str | Iterable[str] = (),
        refs: str | Iterable[str] = (),
        fetch: bool = False,
    ) -> Affected:
        """The commit that brought in the flaw that a fix mends, and the refs that still have it."""
        question = affected.Question(repository, revision, _strings(introduced), _strings(refs))
        return self._ask(question, fetch)

    def search(self, words: str, repository: str | None = None) -> Iterator[Hit]:
        """The commits whose messages have these words, newest first."""
        after = None
        while True:
            with self._reading() as tx:
                hits = search.search(tx, words, repository, _BATCH, after)
            yield from hits
            if len(hits) < _BATCH:
                return
            after = hits[-1].sha

    def feed(
        self,
        after: int = 0,
        *,
        repository: str | None = None,
        commits: bool = False,
        follow: bool = False,
    ) -> Iterator[FeedEntry]:
        """The feed after a cursor. With `follow`, it waits for more and never ends."""
        while True:
            with self._reading() as tx:
                page = feed.read(tx, after, _BATCH, repository=repository, commits=commits)
            yield from page.items
            after = page.next
            if not page.more:
                if not follow:
                    return
                time.sleep(feed.POLL_SECONDS)

    def enqueue(
        self,
        targets: _Targets,
        *,
        repo: str | None = None,
        refs: str | Iterable[str] = (),
        since: str | date | None = None,
        patches: bool = False,
        deps: bool = False,
        all_repos: bool = False,
        exclude: str | Iterable[str] = (),
        via: Via | None = None,
    ) -> list[int]:
        """Queues targets as the `enqueue` command does, and returns a job ID for each.

        If a target or an option is wrong, this raises ValueError and queues nothing.
        """
        parsed = _parse(targets, repo, all_repos, self._url_of)
        options = option_values.options(
            refs=_strings(refs),
            since=None if since is None else str(since),
            patches=patches,
            deps=deps,
            exclude=_strings(exclude),
            all_repos=all_repos,
            via=via,
        )
        with self._using():
            ids = _queue(self._running, parsed, options)
        with self._reading() as tx:
            served = leases.anyone_serves(tx, "store")
        if not served:
            warnings.warn(_NO_WORKER, stacklevel=2)
        return ids

    def wait(self, jobs: int | Iterable[int], timeout: float | None = None) -> list[JobStatus]:
        """Waits until each job and its follow-ups have ended, and returns their states in order.

        After `timeout` seconds it raises TimeoutError, and the work stays queued.
        """
        ids = [jobs] if isinstance(jobs, int) else list(jobs)
        ended: dict[int, JobStatus] = {}
        began = time.monotonic()
        while pending := [id_ for id_ in ids if id_ not in ended][:_BATCH]:
            with self._reading() as tx:
                states = job_status.read(tx, pending)
                served = leases.anyone_serves(tx, "store")
            ended |= {job.id: job for job in states if job.deciding.state != "pending"}
            if late := next((job.deciding for job in states if job.id not in ended), None):
                if timeout is not None and time.monotonic() - began >= timeout:
                    cause = (late.error or "") if served else _NO_WORKER
                    raise TimeoutError(f"Job {late.id} has not ended. {cause}".strip())
                time.sleep(feed.POLL_SECONDS)
        return [ended[id_] for id_ in ids]

    def _ask(self, question: Question[Answer], fetch: bool) -> Answer:
        with self._using():
            asked = ask.ask(self._running.database, question, self._fetch if fetch else None)
        for note in asked.notes:
            warnings.warn(note, stacklevel=3)
        if asked.problem:
            raise FetchError(asked.problem)
        return asked.answer

    def _fetch(self, queue: Callable[[Transaction, UUID], int]) -> str | None:
        """In a process of its own, since workers are forked and take over signals."""
        mark = uuid4()
        with self._running.database.transaction() as tx:
            id_ = queue(tx, mark)
        command = [sys.executable, "-m", "worker", "worker", "--until", str(mark)]
        ran = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        with self._reading() as tx:
            (job,) = job_status.read(tx, [id_])
        if job.state == "pending":
            raise ServiceError(f"The workers stopped; the work stays queued. {ran.stderr}".strip())
        return job.error

    def _url_of(self, name: str) -> str:
        with self._reading() as tx:
            return resolve.repository(tx, name)

    @contextmanager
    def _reading(self) -> Iterator[Transaction]:
        with self._using(), reading(self._running.database) as tx:
            yield tx

    @contextmanager
    def _using(self) -> Iterator[None]:
        if not self._close.alive:
            raise UsageError("The connection is closed. Read its answers inside the `with` block.")
        try:
            with self._turn:
                yield
        except OUTAGES as error:
            raise ServiceError(describe_outage(error)) from None


def enqueue_once(targets: _Targets, repo: str | None) -> list[int]:
    def url_of(name: str) -> str:
        with services.connect(start=False) as running, reading(running.database) as tx:
            return resolve.repository(tx, name)

    parsed = _parse(targets, repo, False, url_of)
    with services.connect(start=False) as running:
        return _queue(running, parsed, Options())


def _strings(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _parse(targets: _Targets, repo: str | None, all_repos: bool, url_of: UrlOf) -> list[Target]:
    given = [targets] if isinstance(targets, str | os.PathLike) else targets
    parse = partial(parse_named, url_of=cache(url_of), repo=repo, all_repos=all_repos)
    try:
        return [target for each in given for target in parse(os.fspath(each))]
    except NotStoredError as error:
        raise TargetError(str(error)) from None


def _queue(running: services.Services, targets: list[Target], options: Options) -> list[int]:
    with running.database.transaction() as tx:
        ids = submit(tx, targets, options)
    wake_workers(running.settings, running.database)
    return ids
