"""A commit's page."""

from dataclasses import dataclass
from urllib.parse import urlencode

from msgspec import Struct
from starlette.responses import Response

from worker.db import messages, sources
from worker.db.connection import Transaction
from worker.errors import NotStoredError
from worker.formats.messages.causes import causes
from worker.jobs.dependencies.readers import may_hold_pins
from worker.query import lookups
from worker.query.commits import Bug, Commit
from worker.query.reading import attempt
from worker.questions import contains, resolve
from worker.questions.commit import Question
from worker.questions.contains import Change, RefStatus
from worker.render.contains import known, opening, scope
from worker.render.log import bug_url
from worker.targets import is_full_id, is_id
from worker.web.pages import affected, carried, missing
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
    into: Repository | None = None  # in which to look for its rolls
    affected: bool = False
    introduced: list[Revision] = []
    job: JobId | None = None


@dataclass(frozen=True)
class _Reach:
    change: Change
    runs: list[list[RefStatus]]  # of refs that have it, have reverted it or cannot tell
    lacking: list[list[RefStatus]]
    is_unread: bool  # a fetch would read the files of more refs


def commit_address(url: str, revision: str) -> str:
    if is_id(revision):
        return address(f"commit/{revision}", repo=url)
    return address("commit/-", repo=url, revision=revision)


def page(view: View, asked: Asked, tx: Transaction) -> Response:
    revision = asked.revision or asked.id
    url = resolve.repository(tx, asked.repo) if asked.repo else None
    if url and "/" in revision and (named := resolve.revision(tx, url, revision)).path:
        return view.redirect(address("file", repo=url, revision=named.name, path=named.path))
    commit = _stored(tx, Question(url, revision))
    if commit is None and is_full_id(revision):  # another repository may hold it
        commit = _stored(tx, Question(None, revision))
    if commit is None:
        return _not_stored(view, tx, url, revision, asked.job)
    if url not in commit.repositories:
        url = next(iter(commit.repositories), None)
    found = contains.read(tx, url, commit.sha, _globs(asked.ref)) if url else None
    offer = merge_offer = rolled = flaw = None
    if url:
        offer, merge_offer = _offers(view, asked, tx, url, commit)
        rolled = carried.part(view, tx, url, commit.sha, asked.into, asked.job)
        if asked.affected or asked.introduced or causes(commit.message):
            flaw = affected.part(view, tx, url, commit.sha, asked.introduced, asked.job)
    return view.render(
        "commit.html",
        asked=asked,
        commit=commit,
        body=_body(commit),
        url=url,
        no_gitiles=sources.without_gitiles(tx, [url or ""]),
        people=lookups.people(tx, url, commit.sha) if url else [],
        bugs=[(bug, url and bug_url(url, key)) for key, bug in _bugs(tx, commit).items()],
        more_bugs=len(commit.bugs[_BUGS:]),
        files=commit.files[: _MORE_FILES if asked.files else _FILES],
        changes_pins=may_hold_pins(file.path for file in commit.files),
        found=found,
        reaches=[_reach(change, asked.ref) for change in found.changes] if found else [],
        scope=scope(found) if found else [],
        offer=offer,
        merge_offer=merge_offer,
        carried=rolled,
        affected=flaw,
        pending=missing.is_pending(tx, asked.job),
        known=known,
        opening=opening,
        most_characters=_MESSAGE_CHARACTERS,
        most_runs=_RUNS,
        rederive=messages.DUE if messages.is_due(tx) else None,
    )


def _offers(
    view: View, asked: Asked, tx: Transaction, url: str, commit: Commit
) -> tuple[missing.Offer, missing.Offer | None]:
    """To check the refs' files, and to fetch a merge's changes if those are not known."""
    revision, globs = asked.revision or asked.id, _globs(asked.ref)
    back, target = commit_address(url, revision), f"{url}/+/{revision}"
    narrowed = back + f"&{urlencode({'ref': asked.ref})}" * bool(asked.ref)
    command = ("contains", target, *(f"--ref={glob}" for glob in globs))
    question = contains.Question(url, revision, tuple(globs))
    refs = missing.offer(view, tx, question, narrowed, asked.job, *command)
    if len(commit.parents) < 2 or commit.changes_known:
        return refs, None
    return refs, missing.offer(view, tx, Question(url, commit.sha), back, asked.job, "show", target)


def _bugs(tx: Transaction, commit: Commit) -> dict[str, Bug]:
    """Each once, by its key and in its shortest spelling."""
    found: dict[str, Bug] = {}
    for bug in commit.bugs[:_BUGS]:
        other = found.get(key := lookups.bug_key(tx, bug.bug), bug)
        found[key] = Bug(min(other.bug, bug.bug, key=len), other.fixes or bug.fixes)
    return found


def _stored(tx: Transaction, question: Question) -> Commit | None:
    try:
        with attempt(tx):
            return question.answer(tx)
    except NotStoredError:
        return None


def _not_stored(
    view: View, tx: Transaction, url: str | None, revision: str, job: int | None
) -> Response:
    if url is None:
        return view.render("unplaced.html", 404, text=revision, q=revision)
    target, back = f"{url}/+/{revision}", commit_address(url, revision)
    offer = missing.offer(view, tx, Question(url, revision), back, job, "show", target)
    return missing.page(view, "commit", target, offer)


def _globs(typed: str | None) -> list[str]:
    """`fips` finds every ref with that in its name."""
    if not typed:
        return []
    return [typed if typed.startswith("refs/") or set(typed) & set("*?[") else f"*{typed}*"]


def _body(commit: Commit) -> str:
    """The message less its subject, which heads the page, unless that is long or wrapped."""
    first, _, rest = commit.message.partition("\n")
    is_heading = first.strip() == commit.subject and len(first) <= _SUBJECT_CHARACTERS
    return rest if is_heading else commit.message


def _reach(change: Change, glob: str | None) -> _Reach:
    if glob:  # whoever has narrowed the refs wants to see each of them
        return _Reach(
            change, [[ref] for ref in change.refs], [], not all(r.checked for r in change.refs)
        )
    runs = contains.runs(change.refs)
    lacking = [run for run in runs if run[0].status == "lacks"]
    # One fetch may leave some refs out, but it serves the default branch if it serves any.
    is_unread = not any(
        ref.checked for ref in ([change.default] if change.default else change.refs)
    )
    others = [run for run in runs if run[0].status != "lacks"]
    return _Reach(change, others, lacking, is_unread and bool(change.refs))
