"""Compares a stored repository with its host. It changes nothing."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from worker.db import lookup, patches
from worker.db.connection import Transaction
from worker.errors import HostBusyError
from worker.jobs.crawl import listings, refs
from worker.jobs.crawl.listings import Coverage
from worker.sources.choice import Choice
from worker.sources.ratelimit import RateLimiter
from worker.targets import host_of

_LONGEST_WAIT_SECONDS = 300

_GAPS = "SELECT * FROM ingest.gaps(%(repository)s)"


@dataclass(frozen=True)
class Findings:
    refs: int
    stale_refs: list[tuple[str, str | None, str | None]]  # name, stored, on the host
    unfinished_refs: list[str]
    missing_tips: list[str]
    lost: list[str]
    missing_parents: list[str]
    incomplete: list[str]
    missing_patches: int


def host_refs(
    choice: Choice, limiter: RateLimiter, url: str, covered: Coverage, known: Sequence[str]
) -> dict[str, str | None]:
    """Takes its turn at the host as a worker does."""
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    listed: dict[str, str | None] = {}
    looks = 0
    # A live ref can be missing from one answer.
    while looks < (2 if any(name in covered and name not in listed for name in known) else 1):
        try:
            fetched = choice.run(lambda remote: listings.fetch(remote, covered, is_first=False))
            listed |= listings.read(fetched)
            looks += 1
        except HostBusyError:
            wait = limiter.wait_for(host_of(url))
            if time.monotonic() + wait > deadline:
                raise
            time.sleep(wait)
    return listed


def compare(
    tx: Transaction, repository_id: int, listed: Mapping[str, str | None], covered: Coverage
) -> Findings:
    known = {name: ref for name, ref in refs.known(tx, repository_id).items() if name in covered}
    peeled = refs.peeled(tx, repository_id)
    ours = {name: ref.sha for name, ref in known.items()}
    theirs = {
        name: peeled.get(id_, id_) if id_ else ours.get(name)
        for name, id_ in listed.items()
        if name in covered
    }
    tips = {sha for sha in theirs.values() if sha}
    held = {sha for sha, row in lookup.stored(tx, repository_id, tips).items() if row.held}
    return Findings(
        refs=len(known),
        stale_refs=[
            (name, ours.get(name), theirs.get(name))
            for name in sorted(ours.keys() | theirs.keys())
            if ours.get(name) != theirs.get(name)
        ],
        unfinished_refs=sorted(name for name, ref in known.items() if not ref.complete),
        missing_tips=sorted(tips - held),
        missing_patches=patches.count_refused(tx, repository_id),
        **tx.records(_GAPS, repository=repository_id)[0],
    )
