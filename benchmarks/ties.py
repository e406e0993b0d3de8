"""Prints what there is to judge about ties in the stored repositories. See the docs on stories.

python -m benchmarks.ties [--sample 100]

First come the commits whose subject starts with "Revert" and that are tied to no target, and then
a sample of the ties by each kind of evidence. The same commits give the same sample.
"""

import click

from worker.query.reading import reading
from worker.runtime import services
from worker.text import printable

COMMITS = """
FROM ingest.repositories r JOIN ingest.repository_commits held ON held.repository_id = r.id
JOIN ingest.commits c ON c.id = held.commit_id AND cardinality(c.parents) < 2
"""

REVERTS = f"""
SELECT r.name, c.sha, c.subject, EXISTS (
    SELECT FROM ingest.targets(r.id, c.id) t WHERE t.stored AND t.kind <> 'cherry-pick')
{COMMITS} WHERE c.subject ~* '^revert(ed|ing|s)?\\M' ORDER BY 1, 3
"""

TIES = f"""
WITH tie AS (
    SELECT r.name, c.id, c.sha, c.subject, t.* {COMMITS},
        ingest.may_be_tied(r.id, ARRAY[c.id]) tied, LATERAL (
            SELECT target, kind, evidence FROM ingest.targets(r.id, c.id) WHERE stored
            UNION ALL
            SELECT sha, 'copy', evidence FROM ingest.copies(r.id, c.id) WHERE sha > c.sha
        ) t WHERE tied = c.sha
), drawn AS (
    SELECT *, count(*) OVER (PARTITION BY evidence),
           row_number() OVER (PARTITION BY evidence ORDER BY md5(sha || target)) FROM tie
)
SELECT d.evidence, d.count, d.name, left(d.sha, 10), d.kind, left(d.target, 10),
       CASE WHEN ingest.share_a_path(d.id, t.id) THEN '' ELSE '(no path in common)' END,
       d.subject, CASE WHEN t.subject = d.subject THEN '(the same)' ELSE t.subject END
FROM drawn d JOIN ingest.commits t ON t.sha = d.target
WHERE d.row_number <= %(sample)s ORDER BY d.evidence, d.row_number
"""


@click.command(help=__doc__)
@click.option("--sample", default=100)
def main(sample: int) -> None:
    with services.connect() as running, reading(running.database) as tx:
        reverts = tx.rows(REVERTS)
        print(f"{sum(tied for *_, tied in reverts):,} of {len(reverts):,} reverts are tied.")
        for name, sha, subject, tied in reverts:
            if not tied:
                print("untied", name, sha[:10], printable(subject), sep="\t")
        for row in tx.rows(TIES, sample=sample):
            print(*(printable(str(cell)) for cell in row), sep="\t")


if __name__ == "__main__":
    main()
