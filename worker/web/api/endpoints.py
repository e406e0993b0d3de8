"""The API's questions. Each one's types and docstring are its entry in the OpenAPI document."""

import asyncio
import re
from bisect import bisect_right
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Generic, TypeVar, get_type_hints

from msgspec import Meta, Struct

from worker import limits
from worker.errors import TimeLimitError, UsageError
from worker.query import feed, job_status, repositories
from worker.query.commits import Commit
from worker.query.feed import FeedPage
from worker.query.job_status import JobStatus
from worker.questions import affected, bisect, carried, commit, contains, log, search, suspects
from worker.questions.affected import Affected
from worker.questions.bisect import Bisection
from worker.questions.carried import Carried
from worker.questions.contains import RefStatus
from worker.questions.log import LogEntry
from worker.questions.search import Hit
from worker.questions.suspects import Suspects
from worker.versions import order
from worker.web.api.asking import Asker, Fetch
from worker.web.parameters import JobId, Repository, Revision

PREFIX = "/api/v1"
_LOG_CURSOR = re.compile(r"([0-9a-f]{40})-([0-9a-f]{40})-([0-9]{1,9})(?:-([0-9]{1,3}))?")

Answerer = TypeVar("Answerer", bound=Callable[[Asker, Any], Awaitable[object]])
Item = TypeVar("Item")
After = Annotated[str, Meta(description="The `next` of the page before.")]
Limit = Annotated[
    int,
    Meta(ge=0, le=limits.API_PAGE_ITEMS, description="The most items to give; 0 is the largest."),
]


class Items(Struct, Generic[Item]):
    """Part of a list. For the rest, ask again with `next` as `after`, until it is null."""

    items: list[Item]
    next: str | None


class LogItems(Items[LogEntry]):
    """Part of a range. `as_of` is when the host last confirmed the refs at its ends."""

    as_of: str | None
    backwards: bool
    unread_merges: int  # that may change a path themselves, and are left out
    unchecked: int  # items of the net change that the old end's files may yet show it has
    notice: str | None


class RefItems(Items[RefStatus]):
    """Some refs, of those that fit `covers`. `as_of` is when the host last confirmed them."""

    as_of: str | None
    covers: list[str]


class _Paged(Struct, kw_only=True):
    after: After | None = None
    limit: Limit = 100

    @property
    def size(self) -> int:
        return self.limit or limits.API_PAGE_ITEMS

    def cut(self, items: list[Item], cursor: Callable[[Item], str]) -> Items[Item]:
        """An item beyond the limit shows that there is more."""
        size = self.size
        return Items(items[:size], cursor(items[size - 1]) if len(items) > size else None)


@dataclass(frozen=True)
class Endpoint:
    path: str
    answer: Callable[[Asker, Any], Awaitable[object]]
    asked: type[Struct]
    returns: Any
    method: str


ENDPOINTS: list[Endpoint] = []


def _route(method: str, path: str) -> Callable[[Answerer], Answerer]:
    def register(answer: Answerer) -> Answerer:
        hints = get_type_hints(answer)
        ENDPOINTS.append(Endpoint(path, answer, hints["asked"], hints["return"], method))
        return answer

    return register


_get, _post = partial(_route, "GET"), partial(_route, "POST")


class _Commit(Struct):
    id: Revision
    repo: Repository | None = None
    deps: Annotated[bool, Meta(description="Also what it pins.")] = False
    fetch: Fetch = False


@_get("/commits/{id}")
async def get_commit(asker: Asker, asked: _Commit) -> Commit:
    """One commit with its files. A ref's name needs `repo`."""
    return await asker.answer(commit.Question(asked.repo, asked.id, asked.deps), fetch=asked.fetch)


class _Log(_Paged):
    repo: Repository
    old: Revision
    new: Revision
    deps: Annotated[bool, Meta(description="Also the commits that its rolls bring.")] = False
    path: Annotated[list[str], Meta(description="Only commits that touch one of these.")] = []
    net: Annotated[bool, Meta(description="Less what was reverted, or had shipped.")] = False
    merges: Annotated[bool, Meta(description="With 0, merges are left out.")] = True
    fetch: Fetch = False


@_get("/log")
async def get_log(asker: Asker, asked: _Log) -> LogItems:
    """The commits of old..new, newest first, as git.log."""
    # The cursor holds both ends by their IDs, so that a push between two pages shifts nothing.
    # Last comes the length of any path that followed the newer end.
    old, new, skip, parts = asked.old, asked.new, 0, asked.new.split("/")
    if asked.after:
        if not (cursor := _LOG_CURSOR.fullmatch(asked.after)):
            raise UsageError("The parameter `after` is not valid. Give the last page's `next`.")
        path = parts[len(parts) - int(cursor[4] or 0) :]
        old, new, skip = cursor[1], "/".join([cursor[2], *path]), int(cursor[3])
    question = log.Question(
        asked.repo,
        old,
        new,
        tuple(asked.path),
        asked.deps,
        asked.net,
        skip,
        asked.size,
        asked.merges,
    )
    found = await asker.answer(question, fetch=asked.fetch)
    depth = new.count("/") - found.new.count("/")
    after = f"{found.old_sha}-{found.new_sha}-{skip + asked.size}" + f"-{depth}" * bool(depth)
    about = found.as_of, found.backwards, found.unread_merges, found.unchecked, found.notice
    return LogItems(found.entries, after if found.more else None, *about)


class _Contains(_Paged):
    repo: Repository
    revision: Revision
    ref: Annotated[list[str], Meta(description="Only the refs that fit one of these globs.")] = []
    fetch: Fetch = False


@_get("/contains")
async def get_ref_statuses(asker: Asker, asked: _Contains) -> RefItems:
    """Whether each ref has a change, lacks it or has reverted it, as git.contains."""
    question = contains.Question(asked.repo, asked.revision, tuple(asked.ref))
    found = await asker.answer(question, fetch=asked.fetch)
    refs = found.only_change().refs
    start = (
        bisect_right(refs, order(asked.after), key=lambda row: order(row.ref)) if asked.after else 0
    )
    part = asked.cut(refs[start:], lambda last: last.ref)
    return RefItems(part.items, part.next, found.as_of, found.covers)


class _Carried(Struct):
    repo: Annotated[Repository, Meta(description="The repository that rolls the dependency.")]
    revision: Annotated[Revision, Meta(description="The dependency's commit.")]
    dependency: Annotated[Repository, Meta(description="That commit's repository.")] | None = None
    quick: Annotated[bool, Meta(description="From only some versions of the pins.")] = False
    fetch: Fetch = False


@_get("/carried")
async def get_rolls(asker: Asker, asked: _Carried) -> Carried:
    """The rolls that brought a dependency's commit in or took it out, as git.carried."""
    question = carried.Question(asked.repo, asked.revision, asked.dependency, asked.quick)
    return await asker.answer(question, fetch=asked.fetch)


Deps = Annotated[bool, Meta(description="Look inside its rolls.")]
Marks = Annotated[list[Revision], Meta(description="The `id` of each build that was found so.")]


class SuspectsRequest(Struct, forbid_unknown_fields=True):
    repo: Repository
    old: Revision
    new: Revision
    failure: Annotated[str, Meta(description="A stack, a build's or a test's output.")] = ""
    deps: Deps = True
    path: Annotated[list[str], Meta(description="Only commits that touch one of these.")] = []
    limit: Limit = 10
    fetch: Fetch = False


@_post("/suspects")
async def rank_suspects(asker: Asker, asked: SuspectsRequest) -> Suspects:
    """The commits of old..new and of its rolls, with the likeliest cause of a failure first."""
    limit = asked.limit or limits.API_PAGE_ITEMS
    question = suspects.Question(
        asked.repo, asked.old, asked.new, asked.failure, tuple(asked.path), asked.deps, limit
    )
    return await asker.answer(question, fetch=asked.fetch)


class _Bisect(Struct):
    repo: Repository
    old: Revision
    new: Revision
    good: Marks = []
    bad: Marks = []
    skip: Marks = []
    deps: Deps = True
    fetch: Fetch = False


@_get("/bisect")
async def get_bisection(asker: Asker, asked: _Bisect) -> Bisection:
    """The next build to test between the good `old` and the bad `new`, or the culprit."""
    marks = tuple(asked.good), tuple(asked.bad), tuple(asked.skip)
    question = bisect.Question(asked.repo, asked.old, asked.new, *marks, asked.deps)
    return await asker.answer(question, fetch=asked.fetch)


class _Affected(Struct):
    repo: Repository
    revision: Annotated[Revision, Meta(description="The fix.")]
    introduced: Annotated[list[Revision], Meta(description="What brought the flaw in.")] = []
    ref: Annotated[list[str], Meta(description="Only the refs that fit one of these globs.")] = []
    fetch: Fetch = False


@_get("/affected")
async def get_affected_refs(asker: Asker, asked: _Affected) -> Affected:
    """The commit that brought a flaw in, and the refs that have the flaw and lack its fix."""
    question = affected.Question(
        asked.repo, asked.revision, tuple(asked.introduced), tuple(asked.ref)
    )
    return await asker.answer(question, fetch=asked.fetch)


class _Search(_Paged):
    q: Annotated[str, Meta(description='Words, as for websearch_to_tsquery: a "b c" -d or e.')]
    repo: Repository | None = None


@_get("/search")
async def search_commits(asker: Asker, asked: _Search) -> Items[Hit]:
    """The commits whose messages have these words, newest first, as git.search."""
    try:
        hits = await asker.readers.ask(
            lambda tx: search.search(tx, asked.q, asked.repo, asked.size + 1, asked.after)
        )
    except TimeLimitError:
        if await asker.readers.ask(search.is_indexed):
            raise
        raise TimeLimitError(
            f"With no index, the search ran past its time limit. Run: {search.BUILD_INDEX}"
        ) from None
    return asked.cut(hits, lambda last: last.sha)


@_get("/repositories")
async def list_repositories(asker: Asker, asked: _Paged) -> Items[repositories.Repository]:
    """The stored repositories in the order of their URLs, as `repo list` gives them."""
    found = await asker.readers.ask(repositories.listing)
    return asked.cut([each for each in found if each.url > (asked.after or "")], lambda r: r.url)


class _Job(Struct):
    id: JobId


@_get("/jobs/{id}")
async def get_job(asker: Asker, asked: _Job) -> JobStatus:
    """The state of a job that POST /enqueue has returned."""
    return await asker.readers.ask(lambda tx: job_status.read(tx, [asked.id])[0])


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
async def get_feed(asker: Asker, asked: _Feed) -> FeedPage:
    """The commits that were stored or changed after a cursor, in order and with none skipped."""
    deadline = asyncio.get_running_loop().time() + asked.wait
    size = asked.limit or limits.API_PAGE_ITEMS
    read = partial(feed.read, limit=size, repository=asked.repo, commits=asked.commits)
    page = await asker.readers.ask(partial(read, after=asked.after))
    while not page.items and await asker.readers.wait_for_feed(page.next, deadline):
        page = await asker.readers.ask(partial(read, after=page.next))
    return page
