"""From what people type to a repository, a commit, a range and a path. Every surface uses this."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from urllib.parse import unquote

from worker.db import repositories
from worker.db.connection import Transaction
from worker.errors import NotStoredError, UsageError
from worker.jobs import names
from worker.jobs.crawl.listings import HEADS, TAGS
from worker.jobs.names import RevisionKind, RevisionState
from worker.jobs.question import Need
from worker.query.reading import attempt
from worker.query.repositories import stored_url
from worker.questions import refs
from worker.targets import CommitTarget, DocumentTarget, RangeTarget, is_full_id, is_id
from worker.targets.names import UrlOf, is_name, parse_named
from worker.targets.pasted import Refusal, unwrap
from worker.targets.revisions import commit_or_range, split_path
from worker.targets.urls import repository_label
from worker.text import brief

_POSITION = re.compile(r"(?:Cr-Commit-Position: *)?(\S+@\{#[0-9]+\}|[#r]?[0-9]+)")
_ID = re.compile(r"[0-9a-fA-F]{4,40}(?:[~^][0-9]*)*")
_REF_NAME = re.compile(r"\w[\w.+/-]*(?:[~^][0-9]*)*")

_NAMED = "SELECT url FROM ingest.repositories WHERE name = %(name)s OR starts_with(name, %(gone)s)"
_COMMIT = "SELECT sha FROM git.commits WHERE sha = (SELECT ingest.resolve(%(id)s, %(name)s))"
_BOUND = "SELECT ingest.resolve_bound(%(id)s, %(name)s)"
_HOLDERS = "SELECT repository FROM git.repository_commits WHERE sha = %(sha)s ORDER BY repository"
# Of a branch and a tag at one commit, the branch, since it may move.
_CRAWLED = """
SELECT f.name, f.sha FROM ingest.refs f WHERE f.repository_id = %(id)s AND f.name = ANY (
    ingest.spellings(CASE %(name)s WHEN 'HEAD' THEN (
        SELECT default_branch FROM ingest.repositories WHERE id = %(id)s) ELSE %(name)s END
    ) COLLATE "C")
ORDER BY f.name LIMIT 1
"""
_ASKED = "SELECT name, sha, confirmed_at FROM ingest.asked_name(%(id)s, %(name)s)"
_IS_PATH = """
SELECT (SELECT true FROM ingest.paths WHERE path = %(top)s OR path ^@ (%(top)s || '/') LIMIT 1)
"""


@dataclass(frozen=True)
class Revision:
    """What is stored of a revision, and what would fetch it or confirm it with the host."""

    repository: str | None
    name: str
    path: str = ""  # what followed the name, as in `v2/lib`
    sha: str | None = None
    is_branch: bool = False
    as_of: datetime | None = None
    needs: list[Need] = field(default_factory=list)

    def require(self) -> str:
        if self.sha:
            return self.sha
        place = f" of {self.repository}" if self.repository else ""
        step = "To fetch an ID, give its repository too, as with --repo URL."
        if self.needs:
            step = f"To fetch it: gitiles-ingest show {self.needs[0].target}"
        if _POSITION.fullmatch(self.name):
            step = f"A position is known only once its commit is ingested. {step}"
        raise NotStoredError(brief(f"{self.name} names no stored commit{place}. {step}"))


def repository(tx: Transaction, given: str) -> str:
    """A URL in any spelling, stored or not, or else the name of a stored repository."""
    name = given.strip().strip("/")
    if name.isprintable():
        urls = tx.column(_NAMED, name=name, gone=name + repositories.BEING_REMOVED)
        if len(urls) == 1:
            return str(urls[0]).partition(repositories.BEING_REMOVED)[0]
        if urls or is_name(name):  # it chooses between namesakes, or names the near ones
            with attempt(tx):
                return stored_url(tx, name)
    return repository_label(given)


def stored_repository(tx: Transaction, given: str) -> tuple[int, str]:
    """Its ID and URL."""
    url = repository(tx, given)
    if (id_ := repositories.find(tx, url)) is None:
        raise NotStoredError(f"{url} is not stored. See: gitiles-ingest repo list")
    return id_, url


def is_path(tx: Transaction, top: str) -> bool:
    """Whether any stored repository has had such a file or folder."""
    return bool(tx.value(_IS_PATH, top=top))


def holders(tx: Transaction, sha: str) -> list[str]:
    return tx.column(_HOLDERS, sha=sha)


def revision(tx: Transaction, given: str | None, text: str, *, bound: bool = False) -> Revision:
    """In the `given` repository, or else in any.

    A `bound` is a range's older end. No path follows it, and it may be a parent that is not stored.
    """
    url = repository(tx, given) if given else None
    id_ = repositories.find(tx, url) if url else None
    parts = [text] if bound else text.split("/")
    for length in range(len(parts) * (id_ is not None or url is None), 0, -1):
        name, path = "/".join(parts[:length]), "/".join(parts[length:]).strip("/")
        sha = None
        with suppress(NotStoredError), attempt(tx):
            sha = tx.value(_BOUND if bound else _COMMIT, id=id_, name=name)
        if sha and url and id_:
            found = _with_freshness(tx, id_, url, Revision(url, name, path, sha))
            return _unless_longer_ref(tx, id_, url, found) if path else found
        if sha:
            return Revision(None, name, path, sha)
    name = _longest_name(text)
    return Revision(url, text, needs=_look_up(url, name, names.prefixes_of(name)) if url else [])


def as_of(*revisions: Revision) -> str | None:
    """When the host last confirmed the branches among them, or else the tags."""
    times = [one.as_of for one in revisions if one.is_branch] or [one.as_of for one in revisions]
    return refs.as_text(min(filter(None, times), default=None))


def commit_in(
    text: str, repo: str | None, url_of: UrlOf
) -> tuple[str | None, str | DocumentTarget]:
    """The repository, if any, and the revision or saved document in a command's argument."""
    text = text.strip()
    if position := text.isprintable() and _POSITION.fullmatch(text):
        return repo, position[1]
    if _ID.fullmatch(text):
        return repo, text
    try:
        targets = parse_named(text, url_of, repo=repo)
    except UsageError:
        if repo and _REF_NAME.fullmatch(text):
            return repo, text
        raise
    match targets:
        case [CommitTarget(url, name)]:
            return url, name
        case [DocumentTarget() as document]:
            return document.repository, document
    raise UsageError("This takes one commit, such as REPO/+/ID. For a range, use `log`.")


def range_in(text: str, repo: str | None, url_of: UrlOf) -> RangeTarget:
    """A range's URL, or `A..B` with its repository. Any path is left on the newer end."""
    match parse_named(text.strip(), url_of, repo=repo, allow_files=False):
        case [RangeTarget() as target]:
            tail = unquote(re.split("[?#]", unwrap(text))[0]).partition("..")[2]
            path = re.split("/+", tail)[target.new.count("/") + 1 :]
            return replace(target, new="/".join([target.new, *path]).strip("/"))
    raise UsageError("That is not a range. Give REPO/+log/OLD..NEW, or OLD..NEW with --repo.")


def _with_freshness(tx: Transaction, id_: int, url: str, found: Revision) -> Revision:
    """A crawl's word on a ref comes first, as in SQL. So one that has moved is crawled again."""
    base, steps = names.split_steps(found.name)
    needs = []
    if crawled := tx.rows(_CRAWLED, id=id_, name=base):
        ((name, sha),), state = crawled, refs.crawled(tx, id_, url)
        time = asked_at = state.as_of([name])
        for _, seen, seen_at in tx.rows(_ASKED, id=id_, name=name):
            if time is None or seen_at > time:
                time, asked_at = seen_at if seen == sha else time, seen_at
                needs = [] if seen == sha else [state.refresh(tx, only=name)]
    else:
        rows = [row for n in (found.name, base) for row in tx.rows(_ASKED, id=id_, name=n)]
        if not rows or (is_id(base) and (steps or is_full_id(base))):
            return found
        name, _, time = rows[0]
        asked_at = time
    if name.startswith(f"{TAGS}/"):
        return replace(found, as_of=time)
    ref = names.split_steps(name)[0]
    prefixes = [ref] if ref.startswith("refs/") else names.prefixes_of(ref)
    needs += _look_up(url, name, prefixes, asked_at)
    return replace(found, is_branch=True, as_of=time, needs=needs)


def _unless_longer_ref(tx: Transaction, id_: int, url: str, found: Revision) -> Revision:
    """`v2/hotfix` may be the tag v2 and a path, or a branch that no one has asked about yet."""
    whole = f"{found.name}/{found.path}"
    is_ref = found.as_of or found.is_branch
    if not is_ref or found.name.startswith("refs/") or split_path(whole)[0] == found.name:
        return found
    text = _longest_name(whole)
    denied_at = next((row[2] for row in tx.rows(_ASKED, id=id_, name=text)), None)
    # Git allows no ref below another of its own kind.
    prefix = f"{TAGS if found.is_branch else HEADS}/{found.name}"
    needs = _look_up(url, text, [prefix], denied_at, only_listed=True)
    if is_path(tx, found.path.partition("/")[0]):  # so asking once is enough
        needs = [] if denied_at else [replace(need, optional=True) for need in needs]
    elif not denied_at:
        return Revision(url, whole, needs=needs)
    return replace(found, needs=found.needs + needs)


def _longest_name(text: str) -> str:
    """Less what can only be a path. A repository with no `main` may have a branch `main/x`."""
    name = split_path(text)[0]
    return text if name in ("main", "master") and _REF_NAME.fullmatch(text) else name


def _look_up(
    url: str,
    text: str,
    prefixes: list[str],
    confirmed_at: datetime | None = None,
    *,
    only_listed: bool = False,
) -> list[Need]:
    """Nothing for text that no host would know, such as a position."""
    with suppress(Refusal):
        if isinstance(target := commit_or_range(url, text), CommitTarget) and text[0] != "#":
            fields = {"progress": RevisionState(prefixes, only_listed)}
            return [
                Need(RevisionKind.name, url, target.revision, fields, confirmed_at=confirmed_at)
            ]
    return []
