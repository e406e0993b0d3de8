"""A commit's page."""

from contextlib import suppress
from dataclasses import dataclass

from msgspec import Struct
from starlette.responses import Response

from worker.db import messages
from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.query import commits, lookups, stories
from worker.query.commits import Commit
from worker.query.log_text import bug_url
from worker.query.reading import attempt
from worker.query.stories import Change, RefStatus
from worker.targets import is_full_id, is_id
from worker.web.pages import missing
from worker.web.pages.view import View, address
from worker.web.parameters import JobId, Repository, Revision

_FILES, _MORE_FILES, _BUGS, _RUNS = 300, 10_000, 300, 200
_SUBJECT_CHARACTERS, _MESSAGE_CHARACTERS = 300, 200_000


class Asked(Struct):
    id: Revision = ""
    revision: Revision | None = None  # in place of the ID, since a ref's name may hold slashes
    repo: Repository | None = None
    ref: str | None = None
    files: bool = False
    job: JobId | None = None


@dataclass(frozen=True)
class _Reach:
    change: Change
    runs: list[list[RefStatus]]  # of refs that have it, have reverted it or cannot tell
    lacking: list[list[RefStatus]]


def commit_address(url: str, revision: str) -> str:
    if is_id(revision):
        return address(f"commit/{revision}", repo=url)
    return address("commit/-", repo=url, revision=revision)


def page(view: View, asked: Asked, tx: Transaction) -> Response:
    revision = asked.revision or asked.id
    commit = _stored(tx, revision, asked.repo)
    if commit is None and is_full_id(revision):  # another repository may hold it
        commit = _stored(tx, revision, None)
    if commit is None:
        return _not_stored(view, asked, tx, revision)
    url = missing.repository_url(tx, asked.repo) if asked.repo else None
    if url not in commit.repositories:
        url = next(iter(commit.repositories), None)
    bugs = [(bug, lookups.bug_key(tx, bug.bug)) for bug in commit.bugs[:_BUGS]]
    return view.render(
        "commit.html",
        asked=asked,
        commit=commit,
        body=_body(commit),
        url=url,
        people=lookups.people(tx, url, commit.sha) if url else [],
        bugs=[(bug, url and bug_url(url, key)) for bug, key in bugs],
        files=commit.files[: _MORE_FILES if asked.files else _FILES],
        reaches=_reaches(tx, url, commit.sha, asked.ref) if url else [],
        most_characters=_MESSAGE_CHARACTERS,
        most_runs=_RUNS,
        rederive=messages.DUE if messages.is_due(tx) else None,
    )


def _stored(tx: Transaction, revision: str, repository: str | None) -> Commit | None:
    """A pasted `v2/lib` may be a ref and a path. Git allows no ref below another's name."""
    while revision:
        with suppress(NotStoredError), attempt(tx):
            return lookups.commit(tx, revision, repository)
        revision = revision.rpartition("/")[0]
    return None


def _not_stored(view: View, asked: Asked, tx: Transaction, revision: str) -> Response:
    if not asked.repo:
        return view.render("unplaced.html", 404, text=revision, q=revision)
    url = missing.repository_url(tx, asked.repo)
    form = missing.Form(f"{url}/+/{revision}", commit_address(url, revision))
    offer = missing.offer(tx, form, asked.job)
    # Only a crawl records refs, so a commit that was fetched by a name is known by its ID alone.
    brought = commits.stored_by(tx, offer.job.id) if offer.job else []
    if brought and brought[0] != revision:
        return view.redirect(commit_address(url, brought[0]))
    return missing.page(view, "commit", offer)


def _body(commit: Commit) -> str:
    """The message less its subject, which heads the page, unless that is long or wrapped."""
    first, _, rest = commit.message.partition("\n")
    is_heading = first.strip() == commit.subject and len(first) <= _SUBJECT_CHARACTERS
    return rest if is_heading else commit.message


def _reaches(tx: Transaction, url: str, sha: str, glob: str | None) -> list[_Reach]:
    found = []
    for change in stories.contains(tx, url, sha, [glob] if glob else []).changes:
        # Whoever has narrowed the refs wants to see each of them.
        runs = [[ref] for ref in change.refs] if glob else stories.runs(change.refs)
        lacking = [] if glob else [run for run in runs if run[0].status == "lacks"]
        shown = runs if glob else [run for run in runs if run[0].status != "lacks"]
        found.append(_Reach(change, shown, lacking))
    return found
