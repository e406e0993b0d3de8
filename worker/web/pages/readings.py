"""What the text in the box may name, besides words to search for."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from urllib.parse import quote, unquote

from worker.db.connection import Transaction
from worker.errors import NotStoredError, TimeLimitError, UsageError
from worker.jobs.names import split_steps
from worker.query import files, lookups
from worker.query.lookups import Ref
from worker.query.reading import attempt
from worker.questions import resolve, search
from worker.targets import CommitTarget, RangeTarget, is_id, pages
from worker.targets.names import parse_named
from worker.targets.pasted import unwrap
from worker.targets.revisions import split_path
from worker.targets.urls import gitiles_form, looks_like_url
from worker.web.pages.commit import commit_address
from worker.web.pages.view import address

# What comes with an ID or a bug when it is copied from a message, from Git's output or as a link.
_LABELLED = re.compile(
    r"""(?: (?:cr-commit-position|change-id|reviewed-on|bug|fixed|fixes) [:=] \s*
          | (?:commit|bug|issue|fixes|closes|updates) \s+ (?=\S*\d)
          | (?:https?://)? crrev\.com/ (?![ci]/) ) (\S+)""",
    re.IGNORECASE | re.VERBOSE,
)
# A line of `git log --oneline`, perhaps with its graph, or a `Fixes:` trailer.
_ID_AND_SUBJECT = re.compile(r"(?:[*|/\\ ]+|Fixes: |commit )?([0-9a-f]{7,40})\s+(.+)")
_RANGE_AND_PATHS = re.compile(r"(?:git log\s+(?:--\S+\s+)*)?(\S+\.\.\S+)((?:\s+\S+)*)")
# A file's page, its log or its blame. With `^!` it is what one commit did to the file.
_OF_A_REVISION = re.compile(r"(.+?)/\+(log|blame|show|doc|raw|)/((?:(?!\.\.|\^!).)+)")
_FORGE_PAGE = re.compile("/(?:-|commits?|compare|blob|blame)/")
_PULL = re.compile(r"(.+)/pull/([0-9]+)(?:/files|/commits)?/?(?:[?#].*)?")
_BUG_KEY = re.compile(r"(?:[\w.-]+(?:/[\w.-]+)?[:#-]|[#T])?[0-9]+|GHSA(?:-\w{4}){3}")
_EXCLUSION = re.compile(r"(?<!\S)-(?=[^-\s])")
_ANY_REPOSITORY = "https://example.org/any"
_SUBJECTS = 200


@dataclass
class Readings:
    text: str  # less any label
    commits: list[str] = field(default_factory=list)
    refs: list[Ref] = field(default_factory=list)
    repositories: list[str] = field(default_factory=list)
    # Each bug's commits, with whether they fix it; None if they name it only in passing.
    bugs: dict[str, dict[str, bool | None]] = field(default_factory=dict)
    addresses: dict[str, str] = field(default_factory=dict)  # each page, and the URL that it shows
    is_doubtful: bool = False  # it is as likely meant as words
    # What it looks like, where nothing stored is so named.
    unknown_id: bool = False
    unknown_bug: str | None = None
    unknown_range: str | None = None

    def only_page(self) -> str | None:
        pages = self._pages()
        return pages[0] if len(pages) == 1 and not (self.bugs or self.is_doubtful) else None

    def is_empty(self) -> bool:
        return not (self._pages() or self.bugs)

    def _pages(self) -> list[str]:
        return [
            *(f"commit/{sha}" for sha in self.commits),
            *(commit_address(ref.repository, ref.name) for ref in self.refs),
            *(address("repository", repo=url) for url in self.repositories),
            *self.addresses,
        ]


def read(tx: Transaction, pasted: str) -> Readings:
    labelled = _LABELLED.fullmatch(pasted)
    text = re.sub(r"(?<=\S) \.\. (?=\S)", "..", unwrap(labelled[1] if labelled else pasted))
    found = Readings(text)
    if not text or (pasted[0] == '"' and not _is_address(text)):
        return found
    _as_range(tx, found)
    if not found.is_empty():
        return found
    if re.search(r"\s", text):
        _as_line(tx, found, pasted)
    else:
        _as_name(tx, found)
    if found.is_empty() and _EXCLUSION.search(pasted):
        _as_subject(tx, found, pasted)
    return found


def _as_name(tx: Transaction, found: Readings) -> None:
    text = found.text
    found.commits = lookups.commits_named(tx, text.removesuffix("/"))
    found.refs = lookups.refs_named(tx, text)
    found.repositories = lookups.repositories_named(tx, text)
    found.is_doubtful = text.isalpha() and not is_id(text)  # such as `face` and `tools`
    found.bugs = {k: _with_passing(tx, k, v) for k, v in lookups.bugs_named(tx, text).items()}
    if not found.commits and (commits := lookups.commits_of_review(tx, text)):
        found.commits, found.is_doubtful = commits, True  # another host's may have that number
    if not found.commits and (pull := _PULL.fullmatch(text)):
        found.commits = _landings(tx, pull[1], pull[2])
    if not found.is_empty():
        return
    is_bug = bool(_BUG_KEY.fullmatch(key := lookups.bug_key(tx, text)))
    base = split_steps(text.removesuffix("^!"))[0]
    if _is_address(text) and not is_bug:
        found.addresses[_page_of_url(tx, text)] = text
    elif base != text and lookups.commits_named(tx, base):
        found.addresses[f"commit/{quote(text)}"] = text
    elif urls := lookups.repositories_with_file(tx, path := files.from_the_top(text)):
        found.addresses = {address("file", repo=u, path=path): f"{u}/+/HEAD/{path}" for u in urls}
        found.is_doubtful = "/" not in path
    else:
        found.unknown_id = is_id(base) and not base.isdigit()
        # `UTF-16` has the shape of a Jira key, but is no more likely one than a word.
        found.unknown_bug = key if is_bug and not re.fullmatch(r"[\w.-]+", text) else None


def _landings(tx: Transaction, repository: str, number: str) -> list[str]:
    """The commits whose subjects say that they merge or squash a pull request."""
    said = re.compile(rf"^Merge pull request #{number}\b|\(#{number}\)$")
    urls = lookups.repositories_named(tx, repository)
    hits = [hit for url in urls for hit in search.search(tx, number, url, _SUBJECTS)]
    return [hit.sha for hit in hits if said.search(hit.subject)]


def _with_passing(tx: Transaction, key: str, named: dict[str, bool]) -> dict[str, bool | None]:
    others: list[str] = []
    with suppress(TimeLimitError), attempt(tx):
        others = lookups.commits_spelling_out(tx, key, by_index=search.is_indexed(tx))
    return {sha: named.get(sha) for sha in [*named, *others]}


def _as_line(tx: Transaction, found: Readings, pasted: str) -> None:
    """Several words, which may start with a commit's ID or have URLs among them."""
    if line := _ID_AND_SUBJECT.fullmatch(pasted):
        hits = search.as_hits(tx, lookups.commits_named(tx, line[1]))
        quoted = [hit for hit in hits if hit.subject[:20] in line[2]]
        found.commits = [hit.sha for hit in quoted or hits]
        found.is_doubtful = not quoted and len(line[1]) < 10
    if not found.commits:
        found.is_doubtful = False
        for word in dict.fromkeys(re.findall(r"https?://[^\s<>|]+", pasted)):
            url = unwrap(word)
            with suppress(NotStoredError, UsageError):
                if "/+" in url or lookups.repositories_named(tx, url):
                    found.addresses[_page_of_url(tx, url)] = url


def _as_subject(tx: Transaction, found: Readings, pasted: str) -> None:
    """In `add -failfast flag` the minus is a part of the subject, and excludes nothing."""
    with suppress(TimeLimitError, UsageError), attempt(tx):
        hits = search.search(tx, _EXCLUSION.sub("", pasted), limit=_SUBJECTS)
        whole = [hit.sha for hit in hits if hit.subject == pasted]
        found.commits = whole or [hit.sha for hit in hits if pasted.lower() in hit.subject.lower()]
        found.is_doubtful = not whole


def _as_range(tx: Transaction, found: Readings) -> None:
    """`A..B` or a range's URL, with any paths after it, as Git takes them."""
    if not (parts := _RANGE_AND_PATHS.fullmatch(found.text)):
        return
    text, paths = parts[1], [word for word in parts[2].split() if word != "--"]
    is_address = _is_address(text)
    if is_address and " -- " not in parts[2] and not (len(paths) == 1 and _is_path(tx, *paths)):
        return  # a URL alone, or in a sentence
    try:
        if is_address:
            target = resolve.range_in(text, None, partial(resolve.repository, tx))
        else:
            target = resolve.range_in(text, _ANY_REPOSITORY, str)
    except UsageError:
        if re.fullmatch(r"[0-9a-f]{7,40}\.+[0-9a-f]*", text):
            raise  # it is plainly meant as one
        return
    urls = [target.repository] if is_address else _holders_of_range(tx, target)
    found.unknown_range = None if urls else text
    for url in urls:
        page = address("log", repo=url, old=target.old, new=target.new, path=paths)
        found.addresses[page] = f"{url}/+log/{target.old}..{target.new}"


def _is_path(tx: Transaction, word: str) -> bool:
    return not _is_address(word) and bool(re.search(r"/|\.\w", word) or resolve.is_path(tx, word))


def _holders_of_range(tx: Transaction, target: RangeTarget) -> list[str]:
    """Those with both ends, or else with one."""
    old, new = _holders(tx, target.old), _holders(tx, target.new)
    return sorted(old & new or old or new)


def _holders(tx: Transaction, revision: str) -> set[str]:
    urls = set()
    for name in {split_steps(revision)[0], revision.partition("/")[0]}:  # a path may follow
        urls |= {url for sha in lookups.commits_named(tx, name) for url in resolve.holders(tx, sha)}
        urls |= {ref.repository for ref in lookups.refs_named(tx, name)}
    return urls


def _is_address(text: str) -> bool:
    """Without a scheme or a view, `socket.cc` and `golang.org/x/net` are words to search for."""
    return "/+" in text or (
        looks_like_url(text)
        and (bool(re.search(r"://|^git@|\.googlesource\.com/", text)) or _is_on_a_forge(text))
    )


def _is_on_a_forge(text: str) -> bool:
    """Only one of its pages, since `github.com/org/name` is also what Go calls a module."""
    return pages.is_forge(f"https://{text}") and bool(_FORGE_PAGE.search(text))


def _page_of_url(tx: Transaction, text: str) -> str:
    text = gitiles_form(text)
    url_of = partial(resolve.repository, tx)
    if parts := _OF_A_REVISION.fullmatch(unquote(re.split("[?#]", text)[0]).rstrip("/")):
        url = url_of(text.partition("/+")[0])
        revision = resolve.revision(tx, url, parts[3])
        name, path = (revision.name, revision.path) if revision.sha else split_path(parts[3])
        # Where a name that is not stored ends, only the host can tell.
        may_have_path = not revision.sha and "/" in re.sub("^refs/(heads|tags)/", "", name)
        if path or (may_have_path and parts[2] in ("log", "blame")):
            return address("file", repo=url, revision=name, path=path)
    match parse_named(text, url_of, allow_files=False)[0]:
        case CommitTarget(url, name):
            return commit_address(url, name)
        case RangeTarget():
            target = resolve.range_in(text, None, url_of)
            return address("log", repo=target.repository, old=target.old, new=target.new)
        case other:
            return address("repository", repo=getattr(other, "repository", None))
