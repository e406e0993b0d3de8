"""A crawl's snapshot of the refs, each of which is published once its history is stored."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from worker.db import crawl_states
from worker.db.connection import Transaction, as_json
from worker.jobs.crawl.frontier import Edge, Frontier, Rank
from worker.jobs.crawl.listings import HEADS, TAGS, Coverage
from worker.jobs.crawl.state import Crawl, CrawlState


class Known(NamedTuple):
    sha: str
    complete: bool


LOOKS = 3  # that must agree on a change that a lagging replica would also show
_USUAL = (f"{HEADS}/main", f"{HEADS}/master")
_HERE = "repository_id = %(repository)s"

_KNOWN = f"SELECT name, sha, history_complete FROM ingest.refs WHERE {_HERE}"
_NAMED = f"{_KNOWN} AND name = ANY (%(names)s::text[])"
_INCOMPLETE = f"SELECT name, sha FROM ingest.refs WHERE {_HERE} AND NOT history_complete"
_PEELED = f"""
SELECT object, sha FROM ingest.peeled WHERE {_HERE} AND (expires_at < now()) IS NOT TRUE
"""
_DEFAULT = "SELECT default_branch FROM ingest.repositories WHERE id = %(repository)s"
_DEFAULT_TIP = f"SELECT sha FROM ingest.refs WHERE {_HERE} AND name = ({_DEFAULT})"
_PENDING = f"SELECT name, sha FROM ingest.pending_refs WHERE {_HERE}"
_FORGET_PENDING = f"DELETE FROM ingest.pending_refs WHERE {_HERE} RETURNING name, sha"

_ADD_PENDING = """
INSERT INTO ingest.pending_refs
SELECT %(repository)s, key, value FROM json_each_text(%(refs)s)
"""

_PEEL = "SELECT ingest.peel(%(repository)s, %(object)s, %(sha)s, %(sure)s)"
_RECORD_UPDATES = "SELECT ingest.record_ref_updates(%(repository)s, %(moves)s)"
_DELETE = f"DELETE FROM ingest.refs WHERE {_HERE} AND name = ANY (%(names)s)"

_UPSERT = """
INSERT INTO ingest.refs (repository_id, name, sha, history_complete)
SELECT %(repository)s, * FROM json_to_recordset(%(refs)s) AS new (name text, sha text, whole bool)
ON CONFLICT (repository_id, name) DO UPDATE
SET sha = excluded.sha, history_complete = excluded.history_complete
"""

_EXTEND_MAINLINE = f"""
SELECT ingest.extend_mainline(repository_id, sha) FROM ingest.refs
WHERE {_HERE} AND name = %(default)s AND history_complete
"""

_TAKE_WALKED = f"""
DELETE FROM ingest.pending_refs p
WHERE {_HERE} AND (SELECT * FROM ingest.walked_row(%(repository)s, p.sha)) RETURNING name, sha
"""
_GOING_BACK = """
SELECT key FROM json_each(%(moves)s) WHERE CASE
    WHEN value ->> 1 IS NULL THEN true
    WHEN (SELECT true FROM ingest.commits WHERE sha = value ->> 1)
    THEN (SELECT verdict FROM ingest.ancestry(value ->> 0, value ->> 1)) IS NOT TRUE END
"""
_SET_DEFAULT = """
UPDATE ingest.repositories SET default_branch = %(default)s
WHERE id = %(repository)s AND default_branch IS DISTINCT FROM %(default)s
"""


def known(
    tx: Transaction, repository_id: int, names: Collection[str] | None = None
) -> dict[str, Known]:
    """All the stored refs, or those of these names."""
    query = _KNOWN if names is None else _NAMED
    rows = tx.rows(query, repository=repository_id, names=list(names or ()))
    return {name: Known(*ref) for name, *ref in rows}


def any_known(tx: Transaction, job: Crawl) -> bool:
    return bool(tx.value(f"{_KNOWN} LIMIT 1", repository=job.repository_id))


def default_branch(tx: Transaction, job: Crawl) -> str | None:
    name: str | None = tx.value(_DEFAULT, repository=job.repository_id)
    return name


def peeled(tx: Transaction, repository_id: int) -> dict[str, str | None]:
    return dict(tx.rows(_PEELED, repository=repository_id))


def default_tip(tx: Transaction, repository_id: int) -> str | None:
    sha: str | None = tx.value(_DEFAULT_TIP, repository=repository_id)
    return sha


def coverage(job: Crawl) -> Coverage | None:
    """None for the history of an ID, which says nothing of any ref."""
    globs = job.progress.pushed or job.options.refs
    return None if job.revision and not globs else Coverage(globs)


def tips(tx: Transaction, job: Crawl) -> list[str] | None:
    """Of the stored refs that the crawl covers; None if it is of the whole repository."""
    if not (job.revision or job.options.refs):
        return None
    covered = Coverage(job.options.refs) if job.options.refs else ()
    shas = [ref.sha for name, ref in known(tx, job.repository_id).items() if name in covered]
    return list(filter(None, [*shas, job.progress.tip]))


def snapshot(
    tx: Transaction, job: Crawl, listed: Mapping[str, str | None], head: str | None
) -> list[Edge] | None:
    """Notes the changes for `publish`, and returns the tips that may have history to fetch.

    None if the host is to be asked again first.
    """
    repository = job.repository_id
    old = known(tx, repository, job.progress.pushed or None)
    peels, covered = peeled(tx, repository), coverage(job) or ()
    # A ref that is listed with no ID stays as it was.
    new: dict[str, str | None] = {name: None for name in old.keys() - listed if name in covered}
    new |= {name: peels.get(id_, id_) for name, id_ in listed.items() if id_ and name in covered}
    moved = {name: sha for name, sha in new.items() if sha != _sha(old, name)}
    current = default_branch(tx, job)
    default = _default_branch(current, listed, head)

    to_confirm = _going_back(
        tx, {name: (old[name].sha, moved[name]) for name in moved.keys() & old}
    )
    if _default_needs_confirming(current, default, listed, head) and (current or moved):
        to_confirm["HEAD"] = default
    if (unconfirmed := _weigh(job.progress, to_confirm)) is None:
        return None
    for name in unconfirmed - {"HEAD"}:
        new[name] = old[name].sha
        del moved[name]
    job.progress.default_branch = default = (
        current if current and "HEAD" in unconfirmed else default
    )
    if "HEAD" in to_confirm and default is None:
        job.note = f"HEAD of {job.url} is at no branch's commit, so its default branch is unknown."

    tx.run(_FORGET_PENDING, repository=repository)
    if moved:
        tx.run(_ADD_PENDING, repository=repository, refs=as_json(moved))
    return [
        Edge(
            sha,
            Rank.DEFAULT if name == default else Rank.TAG if _is_tag(name) else Rank.BRANCH,
            origin=sha,
            base=_sha(old, name) if name == default and name in moved else None,
            tag=name if _is_tag(name) else None,
        )
        for name, sha in sorted(new.items())
        if sha and (name in moved or not old[name].complete)
    ]


def peel(
    tx: Transaction, job: Crawl, object_id: str, sha: str | None, *, sure: bool = True
) -> None:
    tx.run(_PEEL, repository=job.repository_id, object=object_id, sha=sha, sure=sure)


def open_tips(tx: Transaction, job: Crawl) -> set[str]:
    """The crawl's tips whose history is not known to be whole."""
    covered = coverage(job) or ()
    incomplete = tx.rows(_INCOMPLETE, repository=job.repository_id)
    tips = {name: sha for name, sha in incomplete if name in covered}
    tips.update(tx.rows(_PENDING, repository=job.repository_id))
    return {sha for sha in (*tips.values(), job.progress.tip) if sha}


def pending_tips(tx: Transaction, repository_id: int) -> set[str]:
    """Those that the repository's crawl has yet to publish."""
    return {sha for _, sha in tx.rows(_PENDING, repository=repository_id) if sha}


def publish_walked(tx: Transaction, job: Crawl) -> None:
    """In mid-crawl, while no page is awaited: the refs whose own history is stored."""
    if ready := dict(tx.rows(_TAKE_WALKED, repository=job.repository_id)):
        _move(tx, job, ready)
        if job.progress.default_branch in ready:
            _set_default(tx, job, job.progress.default_branch)


def publish(tx: Transaction, job: Crawl, *, good: bool) -> None:
    repository, default = job.repository_id, job.progress.default_branch
    pending = dict(tx.rows(_FORGET_PENDING, repository=repository))
    # A crawl that was cut short may have filled a gap. Under --since, gaps are the rule.
    if pending or job.progress.walked or job.options.since is None:
        _move(tx, job, pending)
    _set_default(tx, job, None if default in pending and pending[default] is None else default)
    if good and coverage(job) is not None:
        globs = [] if job.progress.pushed else list(job.options.refs or ["*"])
        crawl_states.mark_crawled(tx, repository, job.options, globs)


def _set_default(tx: Transaction, job: Crawl, default: str | None) -> None:
    tx.run(_EXTEND_MAINLINE, repository=job.repository_id, default=default)
    tx.run(_SET_DEFAULT, repository=job.repository_id, default=default)


def _going_back(
    tx: Transaction, moves: Mapping[str, tuple[str, str | None]]
) -> dict[str, str | None]:
    """The moves that a lagging replica would also show: to nothing, or back to a stored commit."""
    names = tx.column(_GOING_BACK, moves=as_json(moves)) if moves else []
    return {name: moves[name][1] for name in names}


def _default_needs_confirming(
    current: str | None, found: str | None, listed: Mapping[str, str | None], head: str | None
) -> bool:
    """A push or a replica's lag between two requests can put HEAD at the wrong branch, or none."""
    if current is not None:
        return found != current
    if found is None:
        return head is not None and any(name.startswith(f"{HEADS}/") for name in listed)
    return found not in _USUAL and any(name in listed for name in _USUAL)


def _weigh(crawl: CrawlState, to_confirm: dict[str, str | None]) -> set[str] | None:
    """The names of the changes that not every look has shown. None if one more look is due."""
    if crawl.looks:
        crawl.to_confirm = dict(sorted(crawl.to_confirm.items() & to_confirm.items()))
    else:
        crawl.to_confirm = to_confirm
    crawl.looks += 1
    if crawl.to_confirm and crawl.looks < LOOKS:
        return None
    confirmed, crawl.to_confirm = crawl.to_confirm, {}
    return to_confirm.keys() - confirmed


def _move(tx: Transaction, job: Crawl, pending: Mapping[str, str | None]) -> None:
    repository = job.repository_id
    incomplete = dict(tx.rows(_INCOMPLETE, repository=repository))
    if not (pending or incomplete):
        return
    old = known(tx, repository, pending)
    moves = [
        {"name": name, "old": _sha(old, name), "new": sha}
        for name, sha in sorted(pending.items())
        if sha != _sha(old, name)
    ]
    tx.run(_RECORD_UPDATES, repository=repository, moves=as_json(moves))
    tx.run(_DELETE, repository=repository, names=[name for name in pending if not pending[name]])
    tips = {name: sha for name, sha in {**incomplete, **pending}.items() if sha}
    whole = Frontier(tx, job).whole(set(tips.values()))
    rows = [
        {"name": name, "sha": sha, "whole": sha in whole}
        for name, sha in tips.items()
        if name in pending or sha in whole
    ]
    tx.run(_UPSERT, repository=repository, refs=as_json(rows))


def _default_branch(
    current: str | None, listed: Mapping[str, str | None], head: str | None
) -> str | None:
    """Only the listing of every ref names HEAD's target, so it is matched by its commit."""
    matches = sorted(n for n in listed if head and listed[n] == head and n.startswith(f"{HEADS}/"))
    usual = [name for name in (current, *_USUAL) if name in matches]
    return next(iter(usual + matches), current)


def _sha(refs: Mapping[str, Known], name: str | None) -> str | None:
    return refs[name].sha if name is not None and name in refs else None


def _is_tag(name: str) -> bool:
    return name.startswith(f"{TAGS}/")
