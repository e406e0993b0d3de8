"""Keeping jobs for their next stages, where a process would otherwise let them go."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from worker.db.connection import Transaction, id_array
from worker.ledger.job import Job, Stage

# Offers a claim's answers, by job, to the later stages of this process. True if they are stored.
RunInline = Callable[[Mapping[int, bytes]], bool]

# Out of `fetch`, a job holds none of its host's slots. A worker that has been started for the
# later stages alone gets work only through the ledger, so nothing is kept while one lives.
_KEEP = """
UPDATE ingest.jobs SET stage = 'parse', size = CASE stage WHEN 'parse' THEN size ELSE 0 END
WHERE id = ANY (%(ids)s::bigint[]) AND worker_id = %(worker)s AND claim = %(claim)s
  AND NOT EXISTS (SELECT FROM ingest.processes
                  WHERE roles && '{parse,store}' AND %(stage)s <> ALL (roles))
"""


def keep(tx: Transaction, jobs: Sequence[Job[Any]], stage: Stage) -> bool:
    """Moves running jobs from `stage` to `parse`, with nothing new staged. False if it may not."""
    held = {"ids": id_array(job.id for job in jobs), "worker": jobs[0].worker_id}
    return tx.run(_KEEP, **held, claim=jobs[0].claim, stage=stage) == len(jobs)
