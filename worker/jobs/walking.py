"""The steps that crawls and ranges share: list the graph, and get past what cannot be listed."""

from collections.abc import Collection
from typing import Literal, TypeVar

import structlog

from worker import formats
from worker.db import lookup
from worker.errors import DeniedError, HostError, IngestError, TooLargeError, TooSlowError
from worker.formats.answers import Body
from worker.jobs import log_pages, log_requests, revisions
from worker.jobs.batch import Batch
from worker.jobs.kind import Fetched, Fetching, Parsed
from worker.jobs.log_requests import LogRequest
from worker.ledger import changes
from worker.ledger.job import Job
from worker.records import Node, Walk
from worker.sources.remote import Remote

log = structlog.get_logger()

SHORT, MEDIUM, LONG = 100, 1000, 10_000


class WalkState(LogRequest):
    step: Literal["start", "walk", "single", "advance"] = "start"
    sha: str | None = None  # the commit that this step is after
    tip: str | None = None
    suspects: int = 0  # a corrupt commit is among the next so many
    log_refused: bool = False


class ParsedWalk(Parsed):
    walk: Walk | None = None


W = TypeVar("W", bound=WalkState)


def aim(job: Job[W], sha: str, size: int, base: str | None) -> None:
    """Sends the job to list the history below this commit."""
    walk = job.progress
    walk.step = "single" if walk.log_refused else "walk"
    walk.sha = walk.revision = sha
    walk.base, walk.start, walk.broke = base, None, False
    walk.size = max(walk.suspects // 2, 1) if walk.suspects else size
    job.go_to("fetch")


def fetch(job: Job[W], fetching: Fetching, since: int | None = None) -> Fetched:
    assert job.progress.sha is not None
    if job.progress.step == "single":
        return revisions.fetch(job, fetching.remote, job.progress.sha)
    body = log_requests.ask(job, fetching, files=False)
    return Fetched(body, [] if since is None else _probe_zone(fetching.remote, body, since))


def read(job: Job[W], fetched: Fetched) -> ParsedWalk:
    if job.progress.step == "single":
        assert job.progress.sha is not None
        commit = revisions.read(fetched, job.progress.sha)
        node = Node(commit.sha, commit.parents, commit.committer.time if commit.committer else None)
        return ParsedWalk([commit], walk=Walk([node], next(iter(commit.parents), None)))
    assert fetched.main is not None
    walk = formats.walk(fetched.main.read(), times=job.options.since is not None)
    for raw in fetched.raws:
        _correct_zone(walk.nodes, raw)
    return ParsedWalk(walk=walk)


def recover(job: Job[W], error: IngestError) -> bool:
    walk = job.progress
    if walk.step != "walk":
        return False
    corrupt = isinstance(error, HostError) and (job.attempts > 1 or walk.suspects > 0)
    if isinstance(error, DeniedError):
        walk.log_refused, walk.step = True, "single"
        job.note = (
            f"{job.host} refuses +log and Git, so commits come one by one, which is slow. "
            "Credentials in ~/.gitcookies or ~/.netrc may lift that."
        )
        log.warning(job.note)
    elif not (corrupt or isinstance(error, TooSlowError | TooLargeError)):
        return False
    elif walk.size == 1:
        walk.step = "single"
    else:
        walk.suspects = 0 if isinstance(error, TooSlowError) else walk.size
        walk.size //= 2
    job.made_progress()
    job.go_to("fetch")
    return True


def request_files(
    job: Job[W], walk: Walk, found: Collection[str], batch: Batch
) -> tuple[int, dict[int, list[str]]]:
    """Gets the found commits into the repository.

    Returns how many it held already, and what each new page is to bring.
    """
    progress = job.progress
    cut_short = walk.next is not None and progress.step == "walk"
    progress.suspects = max(progress.suspects - len(walk.nodes), 0) if cut_short else 0
    stored = lookup.stored(batch.tx, job.repository_id, found)
    adopted = {sha: row for sha, row in stored.items() if not row.held}
    batch.adopt(job, adopted)
    job.commits += len(adopted)
    lacking = set(found) - stored.keys()
    most = log_requests.most(batch.tx, batch.settings, job.host, files=True) if lacking else 1
    pages = log_pages.plan(
        job, walk.nodes, lacking, log_pages.LogPageState(progress.revision, progress.base), most
    )
    if progress.step != "single":  # which has just done all that can be done
        partial = sorted(sha for sha in stored if not stored[sha].whole)
        changes.add(batch.tx, [job.child("commit", revision=sha) for sha in partial])
    ids = changes.add(batch.tx, pages)
    return len(stored) - len(adopted), {
        id_: new.wanted or [] for id_, new in zip(ids, pages, strict=True)
    }


def _probe_zone(remote: Remote, body: Body, since: int) -> list[Body]:
    """Where times have no offset, the raw commit nearest to `since` shows the zone there."""
    if revisions.shows_offsets(body):
        return []
    nodes = formats.walk(body.read()).nodes
    distances = [(abs(node.time - since), node.sha) for node in nodes if node.time is not None]
    return [remote.raw_commit(min(distances)[1])] if distances else []


def _correct_zone(nodes: list[Node], raw: Body) -> None:
    exact = formats.raw_commit(raw.read())
    shown = next((node.time for node in nodes if node.sha == exact.sha), None)
    if shown is not None and exact.committer and exact.committer.time is not None:
        shift = exact.committer.time - shown
        for node in nodes:
            if node.time is not None:
                node.time += shift
