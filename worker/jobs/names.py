"""Asking a host what one revision means now, and remembering that without a crawl."""

import re
from collections.abc import Sequence

from msgspec import Struct

from worker import formats
from worker.db import lookup, repositories
from worker.db.connection import Transaction, as_json
from worker.errors import NotFoundError
from worker.jobs import revisions
from worker.jobs.batch import Batch
from worker.jobs.crawl.listings import HEADS, TAGS
from worker.jobs.kind import Fetched, Fetching, Kind, Parsed, State
from worker.ledger import changes
from worker.ledger.job import Job, Priority
from worker.sources.answers import UNKNOWN_REPOSITORY
from worker.sources.remote import Remote
from worker.targets import is_id
from worker.versions import short_name

_RECORD = """
INSERT INTO ingest.names SELECT %(repository)s, key, value FROM json_each_text(%(names)s)
ON CONFLICT (repository_id, name) DO UPDATE SET sha = excluded.sha, confirmed_at = now()
"""


class Found(Struct):
    """The revision that some text starts with. Any rest of the text is a path."""

    text: str
    revision: str
    name: str  # the revision, with a branch's or tag's full name
    sha: str


def split_steps(revision: str) -> tuple[str, str]:
    """`main~3` is `main` and `~3`."""
    base = re.split("[~^]", revision)[0]
    return base, revision.removeprefix(base)


def prefixes_of(text: str) -> list[str]:
    """The listings that hold every tag and branch that this text may start with, in Git's order."""
    base = split_steps(text)[0]
    if base == "HEAD" or is_id(base):
        return []
    names = [base] if base.startswith("refs/") else [f"{TAGS}/{base}", f"{HEADS}/{base}"]
    return ["/".join(name.split("/")[:3]) for name in names if short_name(name) != name]


def look_up(remote: Remote, text: str, prefixes: Sequence[str]) -> Found:
    if found := _listed(remote, text, prefixes):
        return found
    revision, sha = revisions.locate(remote, text)
    return Found(text, revision, revision, sha)


def record(tx: Transaction, repository_id: int, found: Sequence[Found]) -> None:
    names: dict[str, str | None] = {one.text: None for one in found if one.text != one.revision}
    names |= {one.name: one.sha for one in found if not one.sha.startswith(one.name.lower())}
    _record(tx, repository_id, names)


def _record(tx: Transaction, repository_id: int, names: dict[str, str | None]) -> None:
    """None says that no ref has that name."""
    if names:
        tx.run(_RECORD, repository=repository_id, names=as_json(dict(sorted(names.items()))))


def _listed(remote: Remote, text: str, prefixes: Sequence[str]) -> Found | None:
    """The longest ref wins. Gitiles takes the shortest, so a tag v2 would hide v2/hotfix."""
    base, steps = split_steps(text)
    fitting: dict[str, tuple[str, str | None]] = {}
    for prefix in prefixes:
        for ref, id_ in formats.refs(remote.refs(prefix).read(), prefix).items():
            spelled = ref if base.startswith("refs/") else short_name(ref)
            if base == spelled or (base.startswith(f"{spelled}/") and not steps):
                fitting.setdefault(spelled, (ref, id_))
        if base in fitting:
            break
    if not fitting:
        return None
    spelled = max(fitting, key=len)
    ref, sha = fitting[spelled]
    if steps or not (sha and ref.startswith(f"{HEADS}/")):  # a tag's ID may be no commit's
        sha = revisions.resolve(remote, ref + steps)
    return Found(text, spelled + steps, ref + steps, sha)


class RevisionState(State):
    prefixes: list[str] = []
    only_listed: bool = False  # else the text is known to mean a stored revision and a path
    found: Found | None = None


class RevisionKind(Kind[RevisionState, Fetched, Parsed]):
    """Brings a revision's commit too. A repository is stored only once that has been found."""

    name, state, priority = "revision", RevisionState, Priority.URGENT
    lists_failures = False

    def fetch(self, job: Job[RevisionState], fetching: Fetching) -> Fetched | None:
        try:
            return self._fetch(job, fetching)
        except NotFoundError as error:
            is_unknown = error.reason in UNKNOWN_REPOSITORY
            cause = "is not a repository" if is_unknown else f"has no {job.revision}"
            error.args = (f"No such commit: {job.url} {cause}. {error}",)
            raise

    def _fetch(self, job: Job[RevisionState], fetching: Fetching) -> Fetched | None:
        state, remote = job.progress, fetching.remote
        if is_id(job.revision):
            return revisions.fetch(job, remote, job.revision)
        find = _listed if state.only_listed else look_up
        if found := find(remote, job.revision, state.prefixes):
            state.found = found
            with fetching.database.statements() as tx:
                row = lookup.stored(tx, job.repository_id, [found.sha]).get(found.sha)
            if not (row and row.held):
                return revisions.fetch(job, remote, found.sha)
        job.go_to("store")
        return None

    def parse(self, job: Job[RevisionState], fetched: Fetched) -> Parsed:
        found = job.progress.found
        return Parsed([revisions.read(fetched, found.sha if found else job.revision)])

    def store(self, job: Job[RevisionState], parsed: Parsed, batch: Batch) -> None:
        if not job.repository:
            changes.assign(batch.tx, job, repositories.ensure(batch.tx, [job.url])[job.url])
        text, found = job.revision, job.progress.found
        if found or parsed.commits:
            found = found or Found(text, text, text, parsed.commits[0].sha)
            record(batch.tx, job.repository_id, [found])
        else:
            _record(batch.tx, job.repository_id, {text: None})
        job.commits = len(parsed.commits)
        job.finish()

    def describe(self, repository: str | None, revision: str, target: str | None) -> str:
        return f"{repository or target}/+/{revision}"
