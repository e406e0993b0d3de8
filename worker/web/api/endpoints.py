"""The API's questions. Each one's types and docstring are its entry in the OpenAPI document."""

import asyncio
import re
from bisect import bisect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Generic, TypeVar, get_type_hints

from msgspec import Meta, Struct

from worker import limits
from worker.db.connection import Transaction
from worker.errors import TimeLimitError, UsageError
from worker.query import feed, job_status, log, lookups, repositories, search
from worker.query.commits import Commit
from worker.query.feed import FeedPage
from worker.query.job_status import JobStatus
from worker.query.log import LogEntry, Question
from worker.query.search import Hit
from worker.query.stories import RefStatus
from worker.versions import order
from worker.web.parameters import JobId, Repository, Revision
from worker.web.readers import Readers

PREFIX = "/api/v1"
_LOG_CURSOR = re.compile(r"([0-9a-f]{40})-([0-9a-f]{40})-([0-9]{1,9})")

Answerer = TypeVar("Answerer", bound=Callable[[Readers, Any], Awaitable[object]])
Item = TypeVar("Item")
After = Annotated[str, Meta(description="The `next` of the page before.")]
Limit = Annotated[int, Meta(ge=1, le=limits.API_PAGE_ITEMS, description="The most items to give.")]


class Page(Struct, Generic[Item]):
    """Part of an answer. For the rest, ask again with `next` as `after`, until it is null."""

    items: list[Item]
    next: str | None


def _page(items: list[Item], limit: int, cursor: Callable[[Item], str]) -> Page[Item]:
    """An item beyond the limit shows that there is more."""
    return Page(items[:limit], cursor(items[limit - 1]) if len(items) > limit else None)


@dataclass(frozen=True)
class Endpoint:
    path: str
    answer: Callable[[Readers, Any], Awaitable[object]]
    asked: type[Struct]
    returns: Any


ENDPOINTS: list[Endpoint] = []


def _get(path: str) -> Callable[[Answerer], Answerer]:
    def register(answer: Answerer) -> Answerer:
        hints = get_type_hints(answer)
        ENDPOINTS.append(Endpoint(path, answer, hints["asked"], hints["return"]))
        return answer

    return register


class _Commit(Struct):
    id: Revision
    repo: Repository | None = None


@_get("/commits/{id}")
async def get_commit(readers: Readers, asked: _Commit) -> Commit:
    """One commit with its files. A ref's name needs `repo`."""
    return await readers.ask(lambda tx: lookups.commit(tx, asked.id, asked.repo))


class _Log(Struct):
    repo: Repository
    old: Revision
    new: Revision
    deps: Annotated[bool, Meta(description="Also the commits that its rolls bring.")] = False
    path: Annotated[list[str], Meta(description="Only commits that touch one of these.")] = []
    after: After | None = None
    limit: Limit = 100


@_get("/log")
async def get_log(readers: Readers, asked: _Log) -> Page[LogEntry]:
    """The commits of old..new, newest first, as git.log."""
    # The cursor holds both ends by their IDs, so that a push between two pages shifts nothing.
    old, new, skip = asked.old, asked.new, 0
    if asked.after:
        if not (cursor := _LOG_CURSOR.fullmatch(asked.after)):
            raise UsageError("The parameter `after` is not valid. Give the last page's `next`.")
        old, new, skip = cursor[1], cursor[2], int(cursor[3])
    question = Question(asked.repo, old, new, asked.path)

    def read(tx: Transaction) -> Page[LogEntry]:
        span = log.span(tx, question)
        entries = log.entries(tx, span, skip, asked.limit + 1, deps=asked.deps)
        return _page(entries, asked.limit, lambda _: f"{span.old}-{span.new}-{skip + asked.limit}")

    return await readers.ask(read)


class _Contains(Struct):
    repo: Repository
    revision: Revision
    after: After | None = None
    limit: Limit = 100


@_get("/contains")
async def get_ref_statuses(readers: Readers, asked: _Contains) -> Page[RefStatus]:
    """Whether each ref has a change, lacks it or has reverted it, as git.fix_status."""
    refs = await readers.ask(lambda tx: lookups.ref_statuses(tx, asked.repo, asked.revision))
    start = bisect(refs, order(asked.after), key=lambda row: order(row.ref)) if asked.after else 0
    return _page(refs[start:], asked.limit, lambda last: last.ref)


class _Search(Struct):
    q: Annotated[str, Meta(description='Words, as for websearch_to_tsquery: a "b c" -d or e.')]
    repo: Repository | None = None
    after: After | None = None
    limit: Limit = 100


@_get("/search")
async def search_commits(readers: Readers, asked: _Search) -> Page[Hit]:
    """The commits whose messages have these words, newest first, as git.search."""
    try:
        hits = await readers.ask(
            lambda tx: search.search(tx, asked.q, asked.repo, asked.limit + 1, asked.after)
        )
    except TimeLimitError:
        if await readers.ask(search.is_indexed):
            raise
        raise TimeLimitError(
            f"With no index, the search ran past its time limit. Run: {search.BUILD_INDEX}"
        ) from None
    return _page(hits, asked.limit, lambda last: last.sha)


class _Repositories(Struct):
    after: After = ""
    limit: Limit = 100


@_get("/repositories")
async def list_repositories(
    readers: Readers, asked: _Repositories
) -> Page[repositories.Repository]:
    """The stored repositories in the order of their URLs, as `repo list` gives them."""
    rest = [each for each in await readers.ask(repositories.listing) if each.url > asked.after]
    return _page(rest, asked.limit, lambda last: last.url)


class _Job(Struct):
    id: JobId


@_get("/jobs/{id}")
async def get_job(readers: Readers, asked: _Job) -> JobStatus:
    """The state of a job that POST /enqueue has returned."""
    return await readers.ask(lambda tx: job_status.read(tx, [asked.id])[0])


class _Feed(Struct):
    after: Annotated[
        int, Meta(ge=0, le=limits.LARGEST_ID, description="The last `next`, or 0.")
    ] = 0
    repo: Repository | None = None
    commits: Annotated[bool, Meta(description="Give each entry its whole commit.")] = False
    wait: Annotated[
        float,
        Meta(ge=0, le=limits.FEED_WAIT_SECONDS, description="Seconds to wait if nothing is new."),
    ] = 0
    limit: Limit = 100


@_get("/feed")
async def get_feed(readers: Readers, asked: _Feed) -> FeedPage:
    """The commits that were stored or changed after a cursor, in order and with none skipped."""
    deadline = asyncio.get_running_loop().time() + asked.wait
    read = partial(feed.read, limit=asked.limit, repository=asked.repo, commits=asked.commits)
    page = await readers.ask(partial(read, after=asked.after))
    while not page.items and await readers.wait_for_feed(page.next, deadline):
        page = await readers.ask(partial(read, after=page.next))
    return page
