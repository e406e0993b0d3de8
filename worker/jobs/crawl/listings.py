"""Which refs a crawl covers, and reading them from the host."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from worker import formats
from worker.errors import DeniedError, NotFoundError
from worker.formats.answers import Body
from worker.gitiles.api import Remote
from worker.jobs.crawl.state import FetchedRefs

HEADS, TAGS, CHANGES = "refs/heads", "refs/tags", "refs/changes"


_MOST_ASKED_BY_NAME = 5


class Coverage:
    def __init__(self, globs: Sequence[str]) -> None:
        self._globs = [
            full
            for glob in globs or ["*"]
            for full in (
                [glob] if glob.startswith("refs/") else [f"{HEADS}/{glob}", f"{TAGS}/{glob}"]
            )
        ]

    def __contains__(self, name: str) -> bool:
        # Reviews, of which there are millions, are never caught by a wide glob.
        review = name.startswith(f"{CHANGES}/")
        return any(
            fnmatchcase(name, glob) and (not review or glob.startswith(f"{CHANGES}/"))
            for glob in self._globs
        )

    def prefixes(self) -> list[str]:
        found = {_prefix(glob) for glob in self._globs}
        return sorted(p for p in found if not any(p.startswith(f"{wider}/") for wider in found))


def _prefix(glob: str) -> str:
    for namespace in (HEADS, TAGS):
        if glob.startswith(f"{namespace}/"):
            return namespace
    return re.sub(r"/[^/]*[*?\[].*", "", glob)


def fetch(remote: Remote, covered: Coverage, known: Collection[str]) -> FetchedRefs:
    """A live ref can be missing from one answer, so each known one that is gets a second look."""
    prefixes = covered.prefixes()
    fetched = FetchedRefs(listings=[(prefix, remote.refs(prefix)) for prefix in prefixes])
    fetched.raws = _head(remote)
    if not (fetched.raws or known) and read(fetched):  # no later crawl may come to mend a fluke
        fetched.raws = _head(remote)
    if expected := {name for name in known if name in covered}:
        missing = sorted(expected - read(fetched).keys())
        again = missing if len(missing) <= _MOST_ASKED_BY_NAME else prefixes
        fetched.listings += [(prefix, remote.refs(prefix)) for prefix in again]
    return fetched


def read(fetched: FetchedRefs) -> dict[str, str | None]:
    return {
        name: id_
        for prefix, body in fetched.listings
        for name, id_ in formats.refs(body.read(), prefix).items()
    }


def read_head(fetched: FetchedRefs) -> str | None:
    return next((formats.raw_commit(raw.read()).sha for raw in fetched.raws), None)


def _head(remote: Remote) -> list[Body]:
    with suppress(NotFoundError, DeniedError):  # an empty repository, or a hidden branch
        return [remote.raw_commit("HEAD")]
    return []
