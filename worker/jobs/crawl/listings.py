"""Which refs a crawl covers, and reading them from the host."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from worker import formats
from worker.errors import DeniedError, NotFoundError
from worker.formats.answers import Body
from worker.jobs.crawl.state import FetchedRefs
from worker.sources.remote import Remote

HEADS, TAGS, CHANGES = "refs/heads", "refs/tags", "refs/changes"
_WILDCARD = re.compile(r"[*?\[]")
_PLAIN_NAME = re.compile(r"refs/[\w-]+(/\w[\w.-]*)+")


class Coverage:
    def __init__(self, globs: Sequence[str]) -> None:
        self.globs = [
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
            for glob in self.globs
        )

    def names(self) -> list[str]:
        """All that it covers, or nothing if it has a wildcard."""
        return [] if any(map(_WILDCARD.search, self.globs)) else self.globs

    def prefixes(self) -> list[str]:
        found = {_prefix(glob) for glob in self.globs}
        return sorted(p for p in found if not any(p.startswith(f"{wider}/") for wider in found))


def are_plain(names: Collection[str]) -> bool:
    """Whether each can stand for itself, in a glob and in a URL."""
    return all(map(_PLAIN_NAME.fullmatch, names))


def _prefix(glob: str) -> str:
    """The branches are listed whole, since that is how the default one is found."""
    if glob.startswith(f"{HEADS}/"):
        return HEADS
    if glob.startswith(f"{TAGS}/") and _WILDCARD.search(glob):
        return TAGS
    return re.sub(r"/[^/]*[*?\[].*", "", glob)


def fetch(remote: Remote, covered: Coverage, *, is_first: bool) -> FetchedRefs:
    fetched = FetchedRefs(listings=[(prefix, remote.refs(prefix)) for prefix in covered.prefixes()])
    fetched.raws = _head(remote)
    if is_first and not fetched.raws and read(fetched):  # no later crawl may come to mend a fluke
        fetched.raws = _head(remote)
    return fetched


def fetch_named(remote: Remote, names: Sequence[str]) -> FetchedRefs:
    return FetchedRefs(listings=[(name, remote.refs(name)) for name in names])


def read(fetched: FetchedRefs) -> dict[str, str | None]:
    return {
        name: id_
        for prefix, body in fetched.listings
        for name, id_ in formats.refs(body.read(), prefix).items()
    }


def read_head(fetched: FetchedRefs) -> str | None:
    return next((formats.head(raw.read()) for raw in fetched.raws), None)


def _head(remote: Remote) -> list[Body]:
    with suppress(NotFoundError, DeniedError):  # an empty repository, or a hidden branch
        return [remote.head()]
    return []
