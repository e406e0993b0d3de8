"""Reading a repository's refs from its host."""

from collections.abc import Collection
from contextlib import suppress

from worker import formats
from worker.errors import DeniedError, NotFoundError
from worker.formats.payloads import Body, Fetched
from worker.gitiles.api import Remote
from worker.jobs.crawl.globs import Coverage

_MOST_ASKED_BY_NAME = 5


def fetch(remote: Remote, covered: Coverage, known: Collection[str]) -> Fetched:
    """A live ref can be missing from one answer, so each known one that is gets a second look."""
    prefixes = covered.prefixes()
    fetched = Fetched(listings=[(prefix, remote.refs(prefix)) for prefix in prefixes])
    fetched.raws = _head(remote)
    if not (fetched.raws or known) and read(fetched):  # no later crawl may come to mend a fluke
        fetched.raws = _head(remote)
    if expected := {name for name in known if name in covered}:
        missing = sorted(expected - read(fetched).keys())
        again = missing if len(missing) <= _MOST_ASKED_BY_NAME else prefixes
        fetched.listings += [(prefix, remote.refs(prefix)) for prefix in again]
    return fetched


def read(fetched: Fetched) -> dict[str, str | None]:
    return {
        name: id_
        for prefix, body in fetched.listings
        for name, id_ in formats.refs(body.read(), prefix).items()
    }


def read_head(fetched: Fetched) -> str | None:
    return next((formats.raw_commit(raw.read()).sha for raw in fetched.raws), None)


def _head(remote: Remote) -> list[Body]:
    with suppress(NotFoundError, DeniedError):  # an empty repository, or a hidden branch
        return [remote.raw_commit("HEAD")]
    return []
