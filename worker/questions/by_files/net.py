"""Whether a range's old end already had a commit, as a port or in a squash that no message ties."""

from collections.abc import Iterator, Sequence

from worker import limits
from worker.db.connection import Transaction, as_array
from worker.jobs import content, verdicts
from worker.jobs.question import Need
from worker.jobs.verdicts import Verdict
from worker.questions.by_files.judge import Judge, Proposal
from worker.questions.by_files.reading import Reading
from worker.questions.by_files.versions import Graph

_AT_ONCE = 200

# Only a commit that the old end alone has can be such a port, and only if no tie accounts for
# all its files. OFFSET 0 keeps a probe for each commit and path, where a join would read them all.
_UNCHECKED = """
WITH RECURSIVE ported (path) AS (
    SELECT unnest(own.paths)
    FROM unnest((%(walks)s::jsonb ->> 'dropped')::bigint[]) dropped (id),
        LATERAL (SELECT ingest.paths_of(dropped.id) OFFSET 0) own (paths)
    WHERE own.paths IS NOT NULL AND NOT EXISTS (
        SELECT FROM (
            SELECT target FROM ingest.targets(%(id)s, dropped.id) WHERE kind = 'cherry-pick'
            UNION ALL SELECT sha FROM ingest.copies(%(id)s, dropped.id)) tie (sha)
        WHERE own.paths <@ ingest.paths_of((SELECT id FROM ingest.commits c WHERE c.sha = tie.sha)))
    UNION
    SELECT (SELECT p.path FROM ingest.paths p WHERE p.id = f.path_id) FROM ported, LATERAL (
        SELECT f.path_id FROM ingest.file_changes f
        WHERE f.source_path = ported.path AND f.change = 'rename' OFFSET 0) f
)
SELECT listed.sha FROM unnest(%(shas)s::text[]) WITH ORDINALITY listed (sha)
WHERE EXISTS (TABLE ported) AND EXISTS (
    SELECT FROM ingest.versions((SELECT c.id FROM ingest.commits c WHERE c.sha = listed.sha)) v
    WHERE v.path IN (TABLE ported) IS TRUE OFFSET 0
) AND NOT EXISTS (
    SELECT FROM ingest.verdicts v
    WHERE (v.repository_id, v.change, v.tip) = (%(id)s, listed.sha, %(old)s) OFFSET 0)
ORDER BY listed.ordinality
"""


def unchecked(
    tx: Transaction, repository_id: int, old: str, walks: str, shas: Sequence[str]
) -> list[str]:
    """Those of these commits that the old end may have had, and whose files were not asked."""
    given = {"id": repository_id, "old": old, "walks": walks, "shas": as_array(shas)}
    return tx.column(_UNCHECKED, **given) if shas else []


def check(
    tx: Transaction, repository_id: int, url: str, old: str, shas: Sequence[str]
) -> Iterator[list[Need]]:
    """The rounds for the first of them. Once their verdicts are kept, the next are first."""
    proposals = [Proposal(old, "lacks", None, sha) for sha in shas[:_AT_ONCE]]
    reading = Reading(tx, limits.CHECK_REQUESTS * len(proposals))
    judge = Judge(tx, repository_id, Graph(tx, repository_id, [old]), reading)
    found = reading.run({one: judge.look_for_port(one) for one in proposals})
    yield content.needs(tx, url, reading.lacking, optional=False)
    rows = [
        said.as_verdict(one.reference, one) if said else Verdict(one.reference, old)
        for one, said in found.items()
    ]
    yield verdicts.needs(tx, repository_id, url, rows)
