"""Keeping what the files said of a change, so that SQL gives the same answer as the question."""

import hashlib
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from worker.db.connection import Transaction, as_json
from worker.jobs.batch import Batch
from worker.jobs.kind import Fetched, Kind, Parsed, State
from worker.jobs.question import Need
from worker.ledger.job import Job, Priority

_UNKNOWN = """
SELECT %(repository)s, change, tip, basis, confirmed, status, sha, paths
FROM json_populate_recordset(NULL::ingest.verdicts, %(verdicts)s) new
WHERE NOT EXISTS (
    SELECT FROM ingest.verdicts v
    WHERE (v.repository_id, v.change, v.tip) = (%(repository)s, new.change, new.tip)
      AND (new.confirmed IS NULL OR (v.basis, v.confirmed, v.status, v.sha, v.paths)
           IS NOT DISTINCT FROM (new.basis, new.confirmed, new.status, new.sha, new.paths))
    OFFSET 0)
"""
_WRITE = f"""
INSERT INTO ingest.verdicts {_UNKNOWN} ORDER BY change, tip
ON CONFLICT (repository_id, change, tip) DO UPDATE SET (basis, confirmed, status, sha, paths) =
    (excluded.basis, excluded.confirmed, excluded.status, excluded.sha, excluded.paths)
"""


class Verdict(Struct):
    """A row of ingest.verdicts."""

    change: str
    tip: str
    basis: str | None = None
    confirmed: bool | None = None
    status: Literal["has", "partial", "reverted", "lacks"] | None = None
    sha: str | None = None
    paths: list[str] = []


class VerdictsState(State):
    verdicts: list[Verdict] = []


def needs(tx: Transaction, repository_id: int, url: str, verdicts: Sequence[Verdict]) -> list[Need]:
    """Nothing if all are stored already."""
    given = {"repository": repository_id, "verdicts": as_json(verdicts)}
    if not (verdicts and tx.rows(f"{_UNKNOWN} LIMIT 1", **given)):
        return []
    fields = {"stage": "store", "progress": VerdictsState(list(verdicts))}
    detail = hashlib.sha1(msgspec.json.encode(verdicts)).hexdigest()
    return [Need(VerdictsKind.name, url, verdicts[0].change, fields, detail)]


def write(tx: Transaction, repository_id: int, verdicts: Sequence[Verdict]) -> None:
    tx.run(_WRITE, repository=repository_id, verdicts=as_json(verdicts))


class VerdictsKind(Kind[VerdictsState, Fetched, Parsed]):
    """It asks the host nothing. It is a job because a question only reads."""

    name, state, priority = "verdicts", VerdictsState, Priority.URGENT
    lists_failures = False

    def store(self, job: Job[VerdictsState], parsed: Parsed, batch: Batch) -> None:
        write(batch.tx, job.repository_id, job.progress.verdicts)
        job.progress = VerdictsState()
        job.finish()

    def describe(self, repository: str | None, revision: str, target: str | None) -> str:
        return f"the check of {repository or target}/+/{revision} against the files"
