"""What a crawl remembers, and what its stages hand each other."""

from worker.formats.answers import Body
from worker.jobs.kind import Fetched
from worker.jobs.walking import ParsedWalk, WalkState
from worker.ledger.job import Job


class CrawlState(WalkState):
    hints: int = 0  # events that asked for this crawl
    pushed: list[str] = []  # the only refs to look at, which those events named
    origin: str | None = None  # a tip that reaches the commit that this step is after
    tag: str | None = None
    default_branch: str | None = None
    walked: bool = False
    restarted: bool = False
    looks: int = 0  # at the refs
    to_confirm: dict[str, str | None] = {}  # changes that a lagging replica would show too
    tips: list[int] = []  # the jobs that are out
    tip_count: int = 0
    tip_size: int = 0


class FetchedRefs(Fetched):
    listings: list[tuple[str, Body]] = []  # each with its prefix
    unsure: bool = False  # that a tag leads to no commit


class ParsedCrawl(ParsedWalk):
    refs: dict[str, str | None] = {}
    head: str | None = None
    unsure: bool = False


Crawl = Job[CrawlState]
