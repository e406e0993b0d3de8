"""Which refs to check for a change, and in what order, where there are too many for all."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, zip_longest

from worker import limits
from worker.db.connection import Transaction, as_array
from worker.jobs import content, verdicts
from worker.jobs.question import Need
from worker.questions.by_files.judge import Judge, Proposal
from worker.questions.by_files.reading import Reading
from worker.questions.by_files.versions import Graph

_TIPS, _FEWEST_TIPS = 1000, 20
_VERSIONS = 50_000  # that are worked out from history: each file's, at each tip

_SIZES = """
SELECT sha, (SELECT count(*) FROM git.file_changes f WHERE f.sha = given.sha)
FROM unnest(%(shas)s::text[]) given (sha)
"""


def check(
    tx: Transaction, repository_id: int, url: str, changes: Mapping[str, Sequence[Proposal]]
) -> Iterator[list[Need]]:
    """The rounds that hold these answers to the files. Each change's most wanted comes first."""
    references = {one.reference for proposals in changes.values() for one in proposals}
    files = sum(size for _, size in tx.rows(_SIZES, shas=as_array(references)))
    most = max(min(_TIPS, _VERSIONS * len(references) // (files * len(changes) or 1)), _FEWEST_TIPS)
    ranks = zip_longest(*([(change, p) for p in own[:most]] for change, own in changes.items()))
    chosen = list(filter(None, chain.from_iterable(ranks)))
    reading = Reading(tx, limits.CHECK_REQUESTS)
    graph = Graph(tx, repository_id, {proposal.tip for _, proposal in chosen})
    judge = Judge(tx, repository_id, graph, reading)
    found = reading.run({(change, one): judge.check(one) for change, one in chosen})
    yield content.needs(tx, url, reading.lacking, optional=False)
    rows = [said.as_verdict(*asked) for asked, said in found.items() if said]
    yield verdicts.needs(tx, repository_id, url, rows)
