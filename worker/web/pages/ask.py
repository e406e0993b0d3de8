"""The box. Text that names one thing leads to its page; any other, to what it may mean."""

import re
import time
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import quote

from msgspec import Meta, Struct
from starlette.responses import Response

from worker.db.connection import Transaction
from worker.errors import TimeLimitError, UsageError
from worker.jobs.names import split_steps
from worker.query import lookups
from worker.query.lookups import Ref
from worker.query.reading import attempt
from worker.questions import resolve, search
from worker.questions.search import Hit
from worker.targets import CommitTarget, RangeTarget, is_id, parse_target
from worker.targets.pasted import unwrap
from worker.targets.urls import looks_like_url
from worker.web.pages.commit import commit_address
from worker.web.pages.view import View, address
from worker.web.parameters import Repository

_HITS, _BUG_COMMITS = 50, 500
_SLOW_SECONDS = 1
# What comes with an ID or a bug when it is copied from a message, from Git's output or as a link.
_LABELLED = re.compile(
    r"""(?: (?:cr-commit-position|change-id|reviewed-on|bug|fixed) [:=] \s* | commit \s+ (?=\S*\d)
          | (?:https?://)? crrev\.com/ (?![ci]/) ) (\S+)
      | (?=[0-9a-f]*[a-f])(?=[0-9a-f]*\d) ([0-9a-f]{7,40}) \s+ [^.\s].*""",
    re.IGNORECASE | re.VERBOSE,
)
_BUG_KEY = re.compile(r"(?:[\w.-]+(?:/[\w.-]+)?[:#-]|[#T])?[0-9]+")
_ANY_REPOSITORY = "https://example.org/any"


class Asked(Struct):
    q: Annotated[str, Meta(max_length=4000)] = ""
    repo: Repository | None = None
    words: bool = False  # search for it, whatever else it may name
    after: str | None = None


@dataclass
class _Readings:
    commits: list[str] = field(default_factory=list)
    refs: list[Ref] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)
    uncertain: bool = False  # the commits may be of another host's review
    bug: dict[str, bool] = field(default_factory=dict)
    ranges: dict[str, str] = field(default_factory=dict)  # each repository, and the page there

    def pages(self) -> list[str]:
        return [
            *(f"commit/{sha}" for sha in self.commits),
            *(address(f"commit/{ref.sha}", repo=ref.repository) for ref in self.refs),
            *(address("repository", repo=url) for url in self.repositories),
            *self.ranges.values(),
        ]


@dataclass(frozen=True)
class _Search:
    hits: list[Hit]
    more: bool
    slow: bool  # for want of the index
    timed_out: bool


def page(view: View, asked: Asked, tx: Transaction) -> Response:
    if not asked.q:
        return view.redirect("")
    text = _core(asked.q)
    is_name = bool(text) and not (asked.words or asked.q[0] == '"' or re.search(r"\s", text))
    key = lookups.bug_key(tx, text)
    is_bug = is_name and bool(_BUG_KEY.fullmatch(key))
    found = _readings(tx, text, is_bug) if is_name else _Readings()
    pages = found.pages()
    # `face` and `tools` may name a commit or a repository, but are as likely meant as words.
    is_word = text.isalpha() and not is_id(text)
    if len(pages) == 1 and not (found.bug or found.uncertain or is_word):
        return view.redirect(pages[0])
    if not (pages or is_bug or asked.words) and _is_address(text):
        return view.redirect(_page_of_url(text))
    if is_name and not (pages or text.isdigit() or "/" in text) and is_id(split_steps(text)[0]):
        return view.redirect(f"commit/{quote(text)}")
    is_bare_range = is_name and _bare_range(text) is not None
    # With no index a search may take seconds, which must not hold up an answer that is at hand.
    answered = pages or found.bug or is_bare_range or (is_bug and not text.isdigit())
    searching = not answered or (is_word and search.is_indexed(tx))
    return view.render(
        "ask.html",
        q=asked.q,
        text=text,
        asked=asked,
        found=found,
        commits=search.as_hits(tx, found.commits),
        bug=key if is_bug else None,
        bug_commits=search.as_hits(tx, list(found.bug)[:_BUG_COMMITS]),
        is_bare_range=is_bare_range,
        search=_search(tx, asked) if searching else None,
        build_index=search.BUILD_INDEX,
    )


def _core(pasted: str) -> str:
    labelled = _LABELLED.fullmatch(pasted)
    text = unwrap(labelled[1] or labelled[2] if labelled else pasted)
    return re.sub(r"^(\S+) \.\. (\S+)$", r"\1..\2", text)


def _readings(tx: Transaction, text: str, is_bug: bool) -> _Readings:
    found = _Readings(
        commits=lookups.commits_named(tx, text.removesuffix("/")),
        refs=lookups.refs_named(tx, text),
        repositories=lookups.repositories_named(tx, text),
        bug=lookups.commits_of_bug(tx, text) if is_bug else {},
    )
    if not found.commits:
        found.commits = lookups.commits_of_review(tx, text)
        found.uncertain = bool(found.commits)
    if target := _bare_range(text):
        for url in _holders(tx, target.old) or _holders(tx, target.new):
            found.ranges[url] = address("log", repo=url, old=target.old, new=target.new)
    return found


def _bare_range(text: str) -> RangeTarget | None:
    if ".." not in text or _is_address(text):
        return None
    try:
        return resolve.range_in(text, _ANY_REPOSITORY, str)
    except UsageError:
        if re.fullmatch(r"[0-9a-f]{7,40}\.+[0-9a-f]*", text):
            raise  # it is plainly meant as one
        return None


def _holders(tx: Transaction, revision: str) -> list[str]:
    name = split_steps(revision)[0]
    by_id = [url for sha in lookups.commits_named(tx, name) for url in resolve.holders(tx, sha)]
    return [*by_id, *(ref.repository for ref in lookups.refs_named(tx, name))]


def _is_address(text: str) -> bool:
    """Without a scheme or a view, `socket.cc` and `golang.org/x/net` are words to search for."""
    return looks_like_url(text) and ("://" in text or "/+" in text or ".googlesource.com/" in text)


def _page_of_url(text: str) -> str:
    match parse_target(text, allow_files=False)[0]:
        case CommitTarget(url, revision):
            return commit_address(url, revision)
        case RangeTarget():
            target = resolve.range_in(text, None, str)
            return address("log", repo=target.repository, old=target.old, new=target.new)
        case other:
            return address("repository", repo=getattr(other, "repository", None))


def _search(tx: Transaction, asked: Asked) -> _Search:
    began, indexed = time.monotonic(), search.is_indexed(tx)
    try:
        with attempt(tx):
            hits = search.search(tx, asked.q, asked.repo, _HITS + 1, asked.after)
    except TimeLimitError:
        return _Search([], more=False, slow=not indexed, timed_out=True)
    slow = not indexed and time.monotonic() - began > _SLOW_SECONDS
    return _Search(hits[:_HITS], more=len(hits) > _HITS, slow=slow, timed_out=False)
