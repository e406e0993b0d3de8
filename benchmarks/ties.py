"""`contains` on real histories, held to their files: python -m benchmarks.ties CLONE...

Each clone is served on loopback and crawled. Two sets of its default branch's commits are asked
about. `--changes` are drawn at random, and asked for every ref with no content stored. The hard
ones are asked for the default branch alone: all that history calls reverted there, and those among
`--scan` others that the oracle finds undone. benchmarks/clone_oracle.py is the judge.
"""

import random
import statistics
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from subprocess import CalledProcessError

import click

from benchmarks.clone_oracle import Clone
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.postgres import running_postgres
from worker.db.connection import Database
from worker.query.reading import reading
from worker.questions import ask, contains

AGREES = {"there": {"has"}, "gone": {"lacks", "reverted"}, "mixed": {"partial"}}
UNDONE_SOMEWHERE = """
SELECT DISTINCT s.root FROM ingest.repository_id(%s) here,
    ingest.stories(here, ARRAY(
        SELECT c.sha FROM ingest.commits c WHERE ingest.holds(here, c.id) AND c.id IN (
            SELECT commit_id FROM ingest.commit_links WHERE kind = 'revert'
            UNION SELECT commit_id FROM ingest.commit_names WHERE kind = 'revert'))) s
WHERE NOT s.applies
"""


class Trial:
    def __init__(self, cluster, database: Database, url: str, clone: Clone) -> None:
        self.cluster, self.database, self.url, self.clone = cluster, database, url, clone
        self.default = clone.git("symbolic-ref", "HEAD").strip()
        self.tips = dict(cluster.rows("SELECT name, sha FROM git.refs"))
        self.shas = clone.git("rev-list", "--no-merges", "--min-parents=1", "HEAD").split()
        self.reverted: dict[str, bool] = {}  # on the default branch, and whether wrongly

    def answer(self, sha: str, refs: tuple[str, ...]) -> list[contains.Change]:
        with reading(self.database) as tx:
            return contains.read(tx, self.url, sha, refs).changes

    def ask(self, shas: list[str], refs: tuple[str, ...], tally: Counter) -> None:
        before = {sha: self.answer(sha, refs) for sha in shas}
        with self.database.transaction() as tx:
            for sha in shas:
                ask.queue(tx, contains.Question(self.url, sha, refs))
        self.cluster.wait_until_idle(3600)
        for sha in shas:
            for proposed, change in zip(before[sha], self.answer(sha, refs), strict=True):
                applying = [m.sha for m in change.story.members if m.role != "revert"]
                with suppress(CalledProcessError, IndexError):  # the clone lacks it, or a file
                    self._score(applying[0], proposed, change, tally)

    def _score(self, sha: str, proposed, change, tally: Counter) -> None:
        said = {
            tip: self.clone.verdict(sha, tip) for tip in {self.tips[r.ref] for r in change.refs}
        }
        for earlier, ref in zip(proposed.refs, change.refs, strict=True):
            verdict = said[self.tips[ref.ref]]
            tally.update(answers=1, confirmed=ref.confirmed, decided=bool(verdict))
            if verdict:
                tally["history wrong"] += earlier.status not in AGREES[verdict]
                if ref.status not in AGREES[verdict]:
                    tally["wrong"] += 1
                    print(
                        f"  {sha[:10]} in {ref.ref}: {ref.status}, but the oracle finds {verdict}"
                    )
            elif ref.ref == self.default and ref.status != earlier.status:
                print(f"  {sha[:10]}: {ref.status} by {ref.sha}, where the oracle is silent")
            if ref.ref == self.default and ref.status == "reverted":
                share = self.clone.share_present(sha, self.tips[ref.ref]) or 0
                self.reverted[sha] = verdict in ("there", "mixed") or share >= 0.9

    def hard(self, scanned: list[str]) -> list[str]:
        found = set(self.cluster.column(UNDONE_SOMEWHERE, self.url)).intersection(self.shas)
        found = {sha for sha in found if self.answer(sha, ())[0].default.status == "reverted"}
        for sha in scanned:
            with suppress(CalledProcessError):
                if self.clone.verdict(sha, self.tips[self.default]) in ("gone", "mixed"):
                    found.add(sha)
        return sorted(found)


def report(what: str, tally: Counter) -> None:
    decided = tally["decided"]
    print(
        f"{what}: {tally['answers']:,} answers, {tally['confirmed']:,} confirmed. Of {decided:,} "
        f"that the oracle decides, {tally['wrong']} disagree "
        f"({100 - 100 * tally['wrong'] / (decided or 1):.2f}% agree); "
        f"by history alone, {tally['history wrong']}.",
        flush=True,
    )


@click.command(help=__doc__)
@click.argument("clones", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--changes", default=50)
@click.option("--scan", default=2000)
@click.option("--seed", default=1)
def main(clones: list[Path], changes: int, scan: int, seed: int) -> None:
    with Gitiles() as host, running_postgres(durable=False) as postgres:
        for path in clones:
            with postgres.cluster() as cluster, closing(Database(cluster.settings)) as database:
                url = host.add(path.name, GitRepository(path))
                cluster.start_pipeline()
                cluster.enqueue(url)
                cluster.wait_until_idle(3600)
                cluster.rows("ANALYZE")
                trial = Trial(cluster, database, url, Clone(path))
                drawn = random.Random(seed).sample(trial.shas, len(trial.shas))
                print(f"{path}: {len(trial.shas):,} changes, {len(trial.tips):,} refs", flush=True)
                tally, requests = Counter(), []
                for sha in drawn[:changes]:
                    host.requests.clear()
                    trial.ask([sha], (), tally)
                    requests.append(len(host.requests))
                    cluster.rows("TRUNCATE ingest.contents, ingest.verdicts")
                report(f"{changes} at random", tally)
                print(f"Requests: median {statistics.median(requests)}, most {max(requests)}.")
                tally, hard = Counter(), trial.hard(drawn[changes : changes + scan])
                trial.ask(hard, (trial.default,), tally)
                report(f"{len(hard)} hard ones", tally)
                wrong = [sha[:10] for sha, is_wrong in trial.reverted.items() if is_wrong]
                print(f"Reverted on the default branch: {len(trial.reverted)}; wrongly: {wrong}")


if __name__ == "__main__":
    main()
