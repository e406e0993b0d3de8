"""Fetches what the search in ingest.search_rolls lacks, until it lacks nothing."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from worker.db import pins
from worker.db.connection import Transaction
from worker.jobs.batch import Batch
from worker.jobs.dependencies.asking import Asker, AskingState, Pending, Unavailable
from worker.jobs.dependencies.levels import follow_urls
from worker.jobs.dependencies.reading import read_pins
from worker.jobs.dependencies.sources import PinSourceKind, SourceState
from worker.jobs.kind import Fetched, Kind, Parsed
from worker.ledger.job import NO_REPOSITORY, Job
from worker.text import brief

_MOST_ASKED_FOR_AN_ID = 300

_NOW = "SELECT now()"
_TIP = "SELECT ingest.resolve(%(repository)s, 'HEAD')"
_NEEDS = "SELECT needs FROM ingest.search_rolls(%(repository)s, %(fix)s, %(since)s)"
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
# From the lowest of these up, as far as is cheaper to read than a tree is to ask for.
_LINE = """
SELECT (SELECT sha FROM ingest.commits WHERE id = m.commit_id) FROM ingest.mainline m
WHERE m.repository_id = %(repository)s AND ingest.on_line(m.place) AND m.place >= (
    SELECT min(l.place) FROM ingest.commits c, ingest.landing(%(repository)s, c.id) l
    WHERE c.sha = ANY (%(shas)s::text[]))
ORDER BY m.place LIMIT 5000
"""


class CarriedState(AskingState):
    began: datetime | None = None
    listed: list[str] = []  # dependencies whose commits since the fix it has asked for


class CarriedKind(Kind[CarriedState, Fetched, Parsed]):
    """Its revision is the dependency's commit. The default branch must have been crawled."""

    name, state = "carried", CarriedState

    def store(self, job: Job[CarriedState], parsed: Parsed, batch: Batch) -> None:
        asker = Asker(job, batch)
        job.progress.began = job.progress.began or batch.tx.value(_NOW)
        with asker.step():
            try:
                _Search(asker, job.progress).advance()
                job.finish()
            except Unavailable as cause:
                job.fail(str(cause))

    def restart(self, tx: Transaction, job: Job[CarriedState]) -> None:
        job.stage, job.progress = "store", CarriedState()

    def describe(self, repository: str | None, revision: str, target: str | None) -> str:
        return f"the rolls of {revision} in {repository}"


class _Search:
    def __init__(self, asker: Asker, state: CarriedState) -> None:
        self._asker, self._state, self._tx = asker, state, asker.tx
        self._own = {"repository": asker.job.repository_id}

    def advance(self) -> None:
        asker, tip = self._asker, self._tx.value(_TIP, **self._own)
        read_pins(asker, asker.job.url, [tip], [])
        fix = self._tx.value(_FIX, start=asker.job.revision) or self._find(tip)
        if needs := self._tx.value(_NEEDS, **self._own, fix=fix, since=self._state.began):
            self._meet(needs, fix)
            raise Pending

    def _find(self, tip: str) -> str:
        """Asks each dependency for a bare ID. Only the one that has it becomes a repository."""
        asker, revision = self._asker, self._asker.job.revision
        urls = self._tx.column(_PINNED_URLS, **self._own, tip=tip)
        follow_urls(asker, asker.job.url, urls)
        candidates = self._tx.column(_FOLLOWED, **self._own, urls=urls)
        unowned = {"repository_id": NO_REPOSITORY, "progress": SourceState(optional=True)}
        if len(candidates) <= _MOST_ASKED_FOR_AN_ID:
            asker.send(
                {
                    url: asker.child(
                        PinSourceKind.name, url, target=url, revision=revision, **unowned
                    )
                    for url in candidates
                }
            )
            for url in candidates:
                if asker.cause(url) is None:
                    asker.need(asker.source(url, revision, SourceState()))
        raise Unavailable(
            f"Commit {revision} is not stored, and was not found in a dependency of "
            f"{asker.job.url}. Give its URL, or --repo."
        )

    def _meet(self, needs: list[dict[str, Any]], fix: str) -> None:
        asker = self._asker
        for parent in {need["parent"] for need in needs if need["what"] == "url"}:
            urls = [need["url"] for need in needs if need.get("parent") == parent]
            follow_urls(asker, self._tx.value(_URL, id=parent), urls)
        if versions := [need["revision"] for need in needs if need["what"] == "version"]:
            line = self._tx.column(_LINE, **self._own, shas=versions)
            read_pins(asker, asker.job.url, versions, line)
        # They come newest first. The oldest pin's range answers for most of the others.
        ranges = {need["followed"]: need for need in needs if need["what"] == "range"}
        for need in [*ranges.values(), *(need for need in needs if need["what"] == "pins")]:
            try:
                with suppress(Pending):
                    self._open(need, fix)
            except Unavailable as cause:
                parts = [need["url"], need["revision"]]
                pins.set_problem(self._tx, need["parent"], parts, brief(str(cause)))

    def _open(self, need: dict[str, Any], fix: str) -> None:
        asker, url = self._asker, need["followed"]
        (pin,) = asker.resolve(url, [need["revision"]])
        if need["what"] == "pins":
            return read_pins(asker, url, [pin], [])
        asker.commit(url, pin)
        if url not in self._state.listed:  # the first is the tip's
            self._state.listed.append(url)
            asker.range(url, fix, pin)
        asker.range(url, pin, fix)
        return None
