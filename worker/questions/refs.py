"""Which of a repository's refs are stored, how fresh they are, and the crawl that renews them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from worker.db.connection import Transaction
from worker.jobs.crawl import refs, requests
from worker.jobs.crawl.listings import HEADS, TAGS, Coverage, are_plain
from worker.jobs.crawl.state import CrawlState
from worker.jobs.crawl.steps import CrawlKind
from worker.jobs.question import Need
from worker.ledger.job import Options

_STATE = "SELECT asked_with, listed FROM ingest.crawl_state(%(id)s)"


@dataclass(frozen=True)
class Crawled:
    """What the crawls of a stored repository have covered."""

    id: int
    url: str
    options: Options | None  # of the last
    listed: list[tuple[str, Coverage, datetime]]  # each glob, and when the host last listed it

    def as_of(self, names: Iterable[str]) -> datetime | None:
        """When the host had last confirmed all of these refs, if that is known."""
        times = {
            max((time for _, covered, time in self.listed if name in covered), default=None)
            for name in names
        }
        return None if None in times else min(filter(None, times), default=None)

    def globs(self, names: Collection[str]) -> list[str]:
        """The last crawl's, and as few others as cover earlier crawls and these refs too."""
        globs = list(self.options.refs or ["*"]) if self.options else []
        covered = Coverage(globs) if globs else ()
        for glob in self._wanted(names):
            if not _is_within(glob, covered):
                globs.append(glob)
                covered = Coverage(globs)
        return globs

    def _wanted(self, names: Collection[str]) -> Iterator[str]:
        yield from (glob for glob, _, _ in self.listed)
        known = Coverage([glob for glob, _, _ in self.listed]) if self.listed else ()
        last = Coverage(self.options.refs) if self.options else ()
        for name in names:  # an older release kept only its last crawl's options
            if name not in known and name not in last:
                space = next((s for s in (HEADS, TAGS) if name.startswith(f"{s}/")), None)
                yield f"{space or name.rpartition('/')[0]}/*"

    def refresh(self, tx: Transaction, also: Sequence[str] = (), *, only: str = "") -> Need:
        """A crawl with the last one's options, of all that is covered, or `only` of one ref."""
        globs = self.globs(refs.known(tx, self.id)) or ["*"]
        covered = Coverage(globs)
        globs += [glob for glob in also if not _is_within(glob, covered)]
        options = replace(self.options or Options(), refs=() if globs == ["*"] else tuple(globs))
        return self.crawl(tx, options, [only] if are_plain([only]) else [])

    def crawl(self, tx: Transaction, options: Options, pushed: Sequence[str] = ()) -> Need:
        fields = {
            "options": options,
            "progress": CrawlState(pushed=list(pushed)),
            "commits": requests.commits_held(tx, self.id),
        }
        return Need(CrawlKind.name, self.url, fields=fields, detail=" ".join(pushed))


def _is_within(glob: str, covered: Coverage | tuple[()]) -> bool:
    return all(full in covered for full in Coverage([glob]).globs)


def crawled(tx: Transaction, id_: int, url: str) -> Crawled:
    options, listed = next(iter(tx.rows(_STATE, id=id_)), (None, {}))
    times = msgspec.convert(listed, dict[str, datetime])
    return Crawled(
        id_,
        url,
        msgspec.convert(options, Options | None),
        [(glob, Coverage([glob]), time) for glob, time in sorted(times.items())],
    )


def as_text(time: datetime | None) -> str | None:
    """As answers give times."""
    return time.astimezone(UTC).isoformat() if time else None
