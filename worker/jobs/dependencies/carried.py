"""Fetches what the search in ingest.search_rolls lacks, until it lacks nothing."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any

from worker.db import pins
from worker.db.connection import Transaction
from worker.jobs.batch import Batch
from worker.jobs.crawl.steps import CrawlKind
from worker.jobs.dependencies.children import Pending, Planner, PlanningState, Unavailable
from worker.jobs.dependencies.levels import follow_urls
from worker.jobs.dependencies.reading import FILE_KEY, current_reader, read_pins
from worker.jobs.dependencies.sources import PinSourceKind, SourceState
from worker.jobs.kind import Fetched, Kind, Parsed
from worker.ledger.job import NO_REPOSITORY, Job, Options
from worker.text import brief, count

_MOST_ASKED_FOR_AN_ID = 300
_VERSIONS_AT_ONCE = 500
_COMMITS_AT_ONCE = 10_000
_RANGES_AT_ONCE = 25
_NEAR = 1000  # commits
_WEEK = 7 * 86400

_NOW = "SELECT now()"
_TIP = "SELECT ingest.resolve(%(repository)s, 'HEAD')"
_SEARCH = """
SELECT to_jsonb(s) FROM ingest.search_rolls(%(repository)s, %(fix)s, %(since)s, %(quick)s) s
"""
_URL = "SELECT url FROM ingest.repositories WHERE id = %(id)s"
_FIX = """
SELECT sha FROM ingest.commits c WHERE sha BETWEEN %(start)s AND %(start)s || 'g'
  AND ingest.holder(sha) IS NOT NULL LIMIT 1
"""
_PINNED_URLS = """
SELECT value ->> 'url' FROM jsonb_each(ingest.pins_at(%(repository)s, %(tip)s) -> 'pins')
"""
_FOLLOWED = """
SELECT DISTINCT f.followed FROM unnest(%(urls)s::text[]) url,
    ingest.followed(%(repository)s, url, now()) f
WHERE f.followed IS NOT NULL ORDER BY 1
"""
# First parents, newest first, each with whether its pins are read.
_LINE = """
WITH RECURSIVE line (sha) AS (
    SELECT %(top)s::text COLLATE "C"
    UNION ALL
    SELECT (SELECT parents[1] FROM ingest.commits WHERE sha = line.sha) FROM line
    WHERE sha <> %(end)s
)
SELECT sha, ingest.reader_at(%(repository)s, sha) IS NOT NULL FROM line
"""


Need = dict[str, Any]


class CarriedState(PlanningState):
    began: datetime | None = None
    listed: list[str] = []  # a dependency, for each of its two ends that has been asked for
    missed: list[str] = []  # dependencies whose host has lacked a pin
    quick: bool = False
    unread: list[str] = []  # the versions that it is reading, newest first
    top: str = ""  # a commit above those
    crawls: list[str] = []  # the key of each that it has sent
    asker: str = ""  # the `key` of the question that added it
    found: dict[str, Any] = {}  # its last search, with the `fix` and the `tip`


class CarriedKind(Kind[CarriedState, Fetched, Parsed]):
    """Its revision is the dependency's commit. The default branch's tip must be stored."""

    name, state = "carried", CarriedState

    def store(self, job: Job[CarriedState], parsed: Parsed, batch: Batch) -> None:
        planner = Planner(job, batch)
        job.progress.began = job.progress.began or batch.tx.value(_NOW)
        with planner.step():
            try:
                _Search(planner, job.progress).advance()
                job.note = None
                job.finish()
            except Unavailable as cause:
                job.note = None
                job.fail(str(cause))

    def restart(self, tx: Transaction, job: Job[CarriedState]) -> None:
        job.stage, job.progress = "store", CarriedState(quick=job.progress.quick)

    def describe(self, repository: str | None, revision: str, target: str | None) -> str:
        return f"the rolls of {revision} in {repository}"


class _Search:
    def __init__(self, planner: Planner, state: CarriedState) -> None:
        self._planner, self._state, self._tx = planner, state, planner.tx
        self._own = {"repository": planner.job.repository_id}

    def advance(self) -> None:
        planner, tip = self._planner, self._tx.value(_TIP, **self._own)
        read_pins(planner, planner.job.url, [tip], [])
        fix = self._tx.value(_FIX, start=planner.job.revision) or self._find(tip)
        if self._state.unread:
            self._read_some()
        given = {"fix": fix, "since": self._state.began, "quick": self._state.quick}
        found = self._tx.value(_SEARCH, **self._own, **given)
        if found["needs"]:
            self._state.top = tip
            self._meet(found["needs"], fix)
            raise Pending
        self._state.found = found | {"fix": fix, "tip": tip}

    def _read_some(self) -> None:
        """The search is not made again until all that it asked for are read."""
        planner, state = self._planner, self._state
        versions = state.unread[:_VERSIONS_AT_ONCE]
        rows = self._tx.rows(_LINE, **self._own, top=state.top, end=versions[-1])
        first = [sha for sha, _ in rows].index(versions[0])
        # It starts at a commit whose pins are read, if one is near, which spares listing a tree.
        start = max((n for n in range(max(first - _NEAR, 0), first) if rows[n][1]), default=first)
        line = [sha for sha, _ in rows[start : start + _COMMITS_AT_ONCE]]
        near = versions[: len(set(line).intersection(versions))]
        read_pins(planner, planner.job.url, near, line)
        state.top, state.unread = near[-1], state.unread[len(near) :]
        for key in [key for key in state.asked if key.startswith(FILE_KEY)]:
            del state.asked[key]
        raise Pending

    def _find(self, tip: str) -> str:
        """Asks each dependency for a bare ID. Only the one that has it becomes a repository."""
        planner, revision = self._planner, self._planner.job.revision
        urls = self._tx.column(_PINNED_URLS, **self._own, tip=tip)
        follow_urls(planner, planner.job.url, urls)
        candidates = self._tx.column(_FOLLOWED, **self._own, urls=urls)
        unowned = {"repository_id": NO_REPOSITORY, "progress": SourceState(optional=True)}
        if len(candidates) <= _MOST_ASKED_FOR_AN_ID:
            planner.send(
                {
                    url: planner.child(
                        PinSourceKind.name, url, target=url, revision=revision, **unowned
                    )
                    for url in candidates
                }
            )
            for url in candidates:
                if planner.cause(url) is None:
                    planner.need(planner.source(url, revision, SourceState()))
        raise Unavailable(
            f"Commit {revision} is not stored, and was not found in a dependency of "
            f"{planner.job.url}. Give its URL, or --repo."
        )

    def _meet(self, needs: list[Need], fix: str) -> None:
        planner = self._planner
        for parent in {need["parent"] for need in needs if need["what"] == "url"}:
            urls = [need["url"] for need in needs if need.get("parent") == parent]
            follow_urls(planner, self._tx.value(_URL, id=parent), urls)
        self._state.unread = [need["revision"] for need in needs if need["what"] == "version"]
        if len(self._state.unread) > _VERSIONS_AT_ONCE // 5:
            planner.job.note = (
                f"Reading {count(len(self._state.unread), 'version')} of the pins of "
                f"{planner.job.url}, which are then stored."
                + " --quick reads fewer."
                * (not self._state.quick)
            )
        alike = defaultdict(list)
        for need in needs:
            if need["what"] in ("range", "pins"):
                alike[need["what"], need["followed"]].append(need)
            elif need["what"] == "history":
                self._crawl(need["before"])
            elif need["what"] == "commit":
                with self._own_problem(need):
                    planner.commit(need["followed"], need["revision"], optional=True)
        for (what, url), group in alike.items():
            with suppress(Pending):
                if what == "range":
                    self._place(url, group, fix)
                else:
                    self._read_nested(url, group)

    def _crawl(self, before: int) -> None:
        """Further back each time. From the tip's ID, which leaves refs and their options alone."""
        planner, crawls = self._planner, self._state.crawls
        if crawls and (cause := planner.cause(crawls[-1])):
            raise Unavailable(cause)
        since = max(before - _WEEK * 4 ** len(crawls), 0)
        crawl = planner.child(CrawlKind.name, planner.job.url, revision=self._state.top)
        crawl.options = Options(since=since or None)
        crawls.append(f"history {crawl.revision} {since}")
        planner.need({crawls[-1]: crawl})

    def _place(self, url: str, needs: list[Need], fix: str) -> None:
        """They come newest first. The ranges of the two ends answer for most of the others."""
        planner, turn = self._planner, self._state.listed.count(url)
        newest = _RANGES_AT_ONCE if url in self._state.missed else 1  # as when a mirror lags
        for need in needs[:newest] if turn == 0 else needs[-1 if turn == 1 else -_RANGES_AT_ONCE :]:
            with self._own_problem(need):
                (pin,) = planner.resolve(url, [need["revision"]])
                planner.commit(url, pin)
                is_first = url not in self._state.listed
                self._state.listed += [url] * (is_first or turn == 1)
                if is_first:
                    planner.range(url, fix, pin)
                planner.range(url, pin, fix)

    def _read_nested(self, url: str, needs: list[Need]) -> None:
        """The commits between the pins link them, so that one listing of a tree serves them all."""
        planner, shas = self._planner, {}
        for need in needs[:_VERSIONS_AT_ONCE]:
            with self._own_problem(need):
                instead = {need["file"]: need["scope"]} if need["file"] else {}
                current_reader(planner, url, instead=instead)
                shas[planner.resolve(url, [need["revision"]])[0]] = need
        if len(shas) > 2:
            with suppress(Unavailable):
                newest, *_, oldest = shas
                read_pins(planner, url, shas, planner.range(url, oldest, newest))
        for sha, need in shas.items():
            with self._own_problem(need):
                read_pins(planner, url, [sha], [])

    @contextmanager
    def _own_problem(self, need: Need) -> Iterator[None]:
        """What one pin lacks holds up no other."""
        try:
            with suppress(Pending):
                yield
        except Unavailable as cause:
            self._state.missed = sorted({*self._state.missed, need["followed"]})
            parts = [need["url"], need["revision"]]
            pins.set_problem(self._tx, need["parent"], parts, brief(str(cause)))
