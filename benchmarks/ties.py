"""`contains` on real histories, held to their files: python -m benchmarks.ties CLONE...

Each clone is served on loopback and crawled. Two sets of its default branch's commits are asked
about. `--changes` are drawn at random, and asked for every ref. The hard ones are asked for the
default branch alone: all that history calls reverted there, and those among `--scan` others that
the oracle finds undone. benchmarks/clone_oracle.py is the judge.

For speed, these read their patches and files straight from the clone. With `--requests`, the random
ones go through workers and the host instead, each with no content stored, and are counted.
"""

import random
import statistics
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from subprocess import DEVNULL, CalledProcessError, check_output
from unittest import mock

import click

from benchmarks.clone_oracle import Clone
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.gitiles.files import find
from tests.support.gitiles.messages import Refusal
from tests.support.gitiles.objects import Objects
from tests.support.postgres import running_postgres
from worker import limits
from worker.db import contents, repositories
from worker.db.connection import Database
from worker.db.contents import Content, File, Patch
from worker.jobs import verdicts
from worker.query.reading import reading
from worker.questions import ask, contains

AGREES = {"there": {"has"}, "gone": {"lacks", "reverted"}, "mixed": {"partial"}}
TIPS = "SELECT name, sha FROM git.refs WHERE repository = %(url)s"
FORGET = "DELETE FROM ingest.verdicts WHERE repository_id = ingest.repository_id(%(url)s)"
UNDONE_SOMEWHERE = """
SELECT DISTINCT s.root FROM ingest.repository_id(%(url)s) here,
    ingest.stories(here, ARRAY(
        SELECT c.sha FROM ingest.commits c WHERE ingest.holds(here, c.id) AND c.id IN (
            SELECT commit_id FROM ingest.commit_links WHERE kind = 'revert'
            UNION SELECT commit_id FROM ingest.commit_names WHERE kind = 'revert'))) s
WHERE NOT s.applies
"""


class Trial:
    def __init__(self, database: Database, url: str, clone: Clone) -> None:
        self.database, self.url, self.clone = database, url, clone
        self.default = clone.git("symbolic-ref", "HEAD").strip()
        with reading(database) as tx:
            self.tips = dict(tx.rows(TIPS, url=url))
        self.shas = clone.git("rev-list", "--no-merges", "--min-parents=1", "HEAD").split()
        self.reverted: dict[str, bool] = {}  # on the default branch, and whether wrongly
        self._objects = Objects(clone.path)

    def run(self, changes: int, scan: int, seed: int, check: Callable | None = None) -> None:
        drawn = random.Random(seed).sample(self.shas, len(self.shas))
        print(f"{self.url}: {len(self.shas):,} changes, {len(self.tips):,} refs", flush=True)
        report(f"{changes} at random", self._ask(drawn[:changes], (), check or self._check))
        hard = self._hard(drawn[changes : changes + scan])
        report(f"{len(hard)} hard ones", self._ask(hard, (self.default,), self._check))
        wrong = [sha[:10] for sha, is_wrong in self.reverted.items() if is_wrong]
        print(f"Reverted on the default branch: {len(self.reverted)}; wrongly: {wrong}", flush=True)

    def _answer(self, sha: str, refs: tuple[str, ...]) -> list[contains.Change]:
        with reading(self.database) as tx:
            return contains.read(tx, self.url, sha, refs).changes

    def _ask(self, shas: list[str], refs: tuple[str, ...], check: Callable) -> Counter:
        tally = Counter()
        for sha in shas:
            with self.database.transaction() as tx:
                tx.run(FORGET, url=self.url)
            before = self._answer(sha, refs)
            check(contains.Question(self.url, sha, refs))
            for proposed, change in zip(before, self._answer(sha, refs), strict=True):
                applying = [m.sha for m in change.story.members if m.role != "revert"]
                with suppress(CalledProcessError, IndexError):  # the clone lacks it, or a file
                    self._score(applying[0], proposed, change, tally)
        return tally

    def _check(self, question: contains.Question) -> None:
        def read(_, wanted):
            return {one: self._content(one) for one in wanted}

        with mock.patch.object(contents, "read", read), self.database.transaction() as tx:
            id_ = repositories.find(tx, self.url)
            for need in list(chain.from_iterable(question.missing(tx))):
                if need.kind == verdicts.VerdictsKind.name:
                    verdicts.write(tx, id_, need.fields["progress"].verdicts)

    def _content(self, one: Patch | File) -> Content:
        try:
            if isinstance(one, Patch):
                show = "show", "--format=", "-M", "--histogram", "--first-parent", one.commit
                data = check_output(["git", "-C", self.clone.path, *show], stderr=DEVNULL)
                fits = len(data) <= limits.KEPT_PATCH_BYTES
                return Content.of(data) if fits else Content(problem="too large")
            entry = find(self._objects, self._objects.root(one.commit), one.path)
            data = entry.id.encode() if entry.kind == "commit" else self._objects.blob(entry.id)
        except CalledProcessError:
            return Content(problem="refused")
        except Refusal as refusal:
            return Content(problem="absent" if refusal.answer.status == 404 else "refused")
        if len(data) > limits.FILE_BYTES or b"\0" in data[:8000]:
            return Content(problem="binary", blob=entry.id)
        return Content.of(data, entry.id)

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

    def _hard(self, scanned: list[str]) -> list[str]:
        with self.database.transaction() as tx:
            tx.run(FORGET, url=self.url)
            undone = set(tx.column(UNDONE_SOMEWHERE, url=self.url)).intersection(self.shas)
        found = {sha for sha in undone if self._answer(sha, ())[0].default.status == "reverted"}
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
@click.option("--requests", is_flag=True)
def main(clones: list[Path], changes: int, scan: int, seed: int, requests: bool) -> None:
    with Gitiles() as host, running_postgres(durable=False) as postgres:
        for path in clones:
            with postgres.cluster() as cluster, closing(Database(cluster.settings)) as database:
                url, counts = host.add(path.name, GitRepository(path)), []
                cluster.start_pipeline()
                cluster.enqueue(url)
                cluster.wait_until_idle(3600)
                cluster.rows("ANALYZE")
                check = partial(through_workers, cluster, host, counts) if requests else None
                Trial(database, url, Clone(path)).run(changes, scan, seed, check)
                if counts:
                    print(f"Requests: median {statistics.median(counts)}, most {max(counts)}.")


def through_workers(cluster, host: Gitiles, counts: list[int], question: contains.Question) -> None:
    host.requests.clear()
    with closing(Database(cluster.settings)) as database, database.transaction() as tx:
        tx.run("TRUNCATE ingest.contents")
        ask.queue(tx, question)
    cluster.wait_until_idle(3600)
    counts.append(len(host.requests))


if __name__ == "__main__":
    main()
