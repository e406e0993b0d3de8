"""The commits of a branch or tag that lie off the history already walked, in about one request.

A range from the default branch would make the host walk that branch down to the tip's date. So a
tip asks for its own short log, with files, and stops at the first walked commit. The crawl moves
the frontier by what its tips report, and lists whatever they did not reach.
"""

import re
from collections.abc import Container, Sequence

from worker import versions
from worker.errors import CrashError, IngestError, NotFoundError, PassingError
from worker.jobs import log_pages, log_requests, zones
from worker.jobs.batch import Batch
from worker.jobs.crawl.frontier import Edge, Frontier
from worker.jobs.kind import Fetching, Kind, Parsed
from worker.jobs.log_requests import LogRequest
from worker.jobs.zones import FetchedLog
from worker.ledger.job import Job
from worker.records import Node

FIRST_SIZE, _SMALLEST, _LARGEST = 10, 4, 100
_PRERELEASE = re.compile(r"[-._]?(?:alpha|beta|pre|rc)[-._]?\d*$", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"\d+\D*$")


class TipState(LogRequest):
    nodes: list[Node] = []  # all that the host has listed


class ParsedTip(Parsed):
    nodes: list[Node] = []


Tip = Job[TipState]


class TipKind(Kind[TipState, FetchedLog, ParsedTip]):
    name, state, fetched, parsed = "tip", TipState, FetchedLog, ParsedTip
    batched = True

    def fetch(self, job: Tip, fetching: Fetching) -> FetchedLog | None:
        if not job.progress.nodes and log_pages.left_to_others(job, fetching):
            return None
        return zones.with_evidence(job, fetching, log_requests.ask(job, fetching, files=True))

    def parse(self, job: Tip, fetched: FetchedLog) -> ParsedTip:
        commits = zones.read(fetched)
        if not all(commit.times_exact for commit in commits):  # each then needs a request anyway
            return ParsedTip()
        nodes = [Node(c.sha, c.parents, c.committer.time if c.committer else None) for c in commits]
        reached, _ = _descend(nodes, job.options.since, ())
        return ParsedTip([commit for commit in commits if commit.sha in reached], nodes)

    def store(self, job: Tip, parsed: ParsedTip, batch: Batch) -> None:
        tip, is_first = job.progress, not job.progress.nodes
        tip.nodes += parsed.nodes
        parents = {parent for node in tip.nodes for parent in node.parents}
        walked = Frontier(batch.tx, job).walked_among(parents)
        reached, beyond = _descend(tip.nodes, job.options.since, walked)
        job.commits = len(reached)
        if not (is_first and beyond):
            return job.finish()
        tip.revision, tip.size = beyond[0], 4 * tip.size
        job.made_progress()
        return job.go_to("fetch")

    def recover(self, job: Tip, error: IngestError) -> bool:
        """It never fails, since the crawl's own listing has ways around whatever is wrong."""
        may_pass = isinstance(error, PassingError) and not isinstance(error, NotFoundError)
        if may_pass and job.attempts < 2:
            return False
        if isinstance(error, CrashError) and job.stage == "store" and not job.size:
            return False
        job.go_to("store")
        return True

    def is_starting(self, job: Tip) -> bool:
        return False


def newest_of_each_line(tags: Sequence[Edge]) -> list[Edge]:
    """A release line's newest tag mostly reaches its older ones, which then cost nothing."""
    lines: dict[str, Edge] = {}
    for edge in sorted(tags, key=lambda edge: versions.order(edge.tag or edge.sha), reverse=True):
        release = _PRERELEASE.sub("", edge.tag or edge.sha)
        lines.setdefault(_LAST_NUMBER.sub("", release), edge)
    return list(lines.values())


def size_after(tips: Sequence[Tip]) -> int:
    """Enough for nine in ten of those, where only the first few commits are new."""
    lengths = sorted(tip.commits for tip in tips if tip.commits)
    if not lengths or tips[0].options.since is not None:  # then old tags are passed in one go
        return max([FIRST_SIZE, *lengths[-1:]])
    return min(max(lengths[len(lengths) * 9 // 10] + 2, _SMALLEST), _LARGEST)


def _descend(
    nodes: Sequence[Node], since: int | None, walked: Container[str]
) -> tuple[set[str], list[str]]:
    """What the first node reaches, short of what is walked or too old; and its unlisted parents."""
    listed, reached, beyond = {node.sha: node for node in nodes}, set(), []
    stack = [node.sha for node in nodes[:1]]
    while stack:
        if (sha := stack.pop()) in reached or sha in walked:
            continue
        if (node := listed.get(sha)) is None:
            beyond.append(sha)
        elif since is None or node.time is None or node.time >= since:
            reached.add(sha)
            stack += reversed(node.parents)
    return reached, beyond
