"""What a crawl remembers, and what its stages hand each other."""

from worker.formats.answers import Body
from worker.jobs.kind import Fetched
from worker.jobs.walking import ParsedWalk, WalkState
from worker.ledger.job import Job


class CrawlState(WalkState):
    hints: int = 0  # events that asked for this crawl
    origin: str | None = None  # a tip that reaches the commit that this step is after
    tag: str | None = None
    default_branch: str | None = None
    walked: bool = False
    restarted: bool = False


class FetchedRefs(Fetched):
    listings: list[tuple[str, Body]] = []  # each with its prefix


class ParsedCrawl(ParsedWalk):
    refs: dict[str, str | None] = {}
    head: str | None = None


Crawl = Job[CrawlState]
