"""How often `suspects` and `affected` are right: python -m benchmarks.culprits DIR [PART...]

DIR has bare clones, each named as its project and .git. They are served on loopback.

  failures  the labelled failures: angle, dawn, iree and tools
  fixes     the labelled fixes: those four, boringssl and SPIRV-Tools
  examples  a failure in Dawn that came from ANGLE, and a fix in BoringSSL
  any other part is a clone's name; cases are mined from it, and no rule was tuned on them
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from unittest import mock

from benchmarks import culprit_cases
from benchmarks.measuring import measured
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.gitiles.documents import change
from tests.support.gitiles.objects import Objects
from tests.support.postgres import running_postgres
from tests.support.shared import SHARED
from worker.db.connection import Database
from worker.questions import affected, ask, suspects

ANGLE = "https://chromium.googlesource.com/angle/angle"
DAWN, ANGLES = "251a4bf21f..a0b9305b0c", "2f2f956846"
BORINGSSL, ITS_CAUSE = "580f428ff", "763ee6408c"


class Clone(GitRepository):
    """Before a crawl, Git lists every commit's files, which is many times quicker."""

    def list_changes(self) -> None:
        options = ("-z", "--raw", "-M60", "--no-abbrev", "--format=%x01%H")
        log = subprocess.run(["git", "-C", self.path, "log", *options], capture_output=True).stdout
        # The last is left out, since Git stops short at a file that the clone lacks.
        listed = {entry[:40]: entry for entry in log.decode(errors="replace").split("\1")[1:-1]}
        slowly = self.changes
        self.changes = lambda sha: _changes(listed[sha]) if sha in listed else slowly(sha)


def _changes(entry: str) -> list[dict]:
    found, fields = [], iter(entry.split("\0")[1:-1])
    for field in fields:
        old_mode, new_mode, old, new, status = field.strip("\n:").split()
        source = next(fields)
        path = next(fields) if status[0] == "R" else source
        sides = (old, int(old_mode, 8), source), (new, int(new_mode, 8), path)
        kind = {"A": "add", "D": "delete", "R": "rename"}.get(status[0], "modify")
        score = [int(status[1:])] if status[1:] else []
        found.append(change(kind, *(side if side[1] else None for side in sides), *score))
    return found


class Bench:
    def __init__(self, folder: Path, host: Gitiles, cluster, database: Database) -> None:
        self.folder, self.host, self.cluster, self._database = folder, host, cluster, database
        self._urls: dict[str, str] = {}
        self._uncrawled: dict[str, Clone] = {}

    def url(self, history: str) -> str:
        name = history.rpartition("/")[2]
        if name not in self._urls:
            self._urls[name] = self.host.add(name, clone := Clone(self.folder / f"{name}.git"))
            self._uncrawled[self._urls[name]] = clone
        return self._urls[name]

    def crawled(self, history: str) -> str:
        """The default branch alone, since other refs have no part in the ranking."""
        if clone := self._uncrawled.pop(url := self.url(history), None):
            clone.list_changes()
            default = culprit_cases.git(clone.path, "symbolic-ref", "HEAD").strip()
            self.cluster.enqueue(url, refs=(default,))
            self.cluster.wait_until_idle(patience=3600)
        return url

    def mirror(self) -> None:
        """Of Dawn's dependencies ANGLE is served, and the others are refused with no request."""
        self.cluster.set(MIRRORS=f"{ANGLE}={self.url('angle')}")

    def ask(self, question):
        """The answer, and the requests that it took."""
        before = len(self.host.requests)
        answer = ask.ask(self._database, question, self._fetch).answer
        return answer, len(self.host.requests) - before

    def _fetch(self, queue) -> str | None:
        with self._database.transaction() as tx:
            job = queue(tx, None)
        status = "SELECT error FROM git.job_status(%s) WHERE state <> 'pending'"
        while not (ended := self.cluster.rows(status, job)):
            time.sleep(0.1)
        return ended[0][0]


@contextmanager
def running(folder: Path) -> Iterator[Bench]:
    # A clone that was made without its largest files must still list the commits that touch them.
    lenient = mock.patch.object(Objects, "blob", lambda objects, id_: objects.read(id_)[1])
    with lenient, Gitiles() as host, running_postgres(durable=False) as postgres:  # noqa: SIM117
        with postgres.cluster() as cluster, closing(Database(cluster.settings)) as database:
            yield Bench(folder, host, cluster, database)


def rank_failures(bench: Bench, cases: Iterable[dict]) -> None:
    ranks, requests = [], []
    for case in cases:
        ends = bench.url(case["history"]), case["old"], case["new"]
        answer, asked = bench.ask(suspects.Question(*ends, case["failure"], deps=False))
        ranks.append(_rank(case["culprit"], answer.suspects))
        requests.append(asked)
    _report("failures", ranks, 5, requests)


def rank_fixes(bench: Bench, cases: Iterable[dict]) -> None:
    ranks, requests, named = [], [], []
    for case in cases:
        url = bench.crawled(case["history"])
        answer, asked = bench.ask(affected.Question(url, case["fix"]))
        ranks.append(_rank(case["introducer"], answer.candidates))
        print(case["history"], case["fix"][:10], ranks[-1], asked, file=sys.stderr)
        requests.append(asked)
        if shas := [one.sha for one in answer.introduced if one.evidence == "message"]:
            named.append(case["introducer"] in shas)
    _report("fixes", ranks, 3, requests)
    print(f"  their messages were read as naming a cause in {len(named)}, rightly in {sum(named)}")


def examples(bench: Bench) -> None:
    def run(*command: str, failure: str = "") -> tuple[dict, int]:
        with measured(bench.host) as figures:
            result = bench.cluster.run(*command, "--json", status=None, input=failure)
        print(f"{command[0]}: {figures.seconds:.1f} s, {figures.requests} requests")
        return json.loads(result.stdout), figures.requests

    span = f"{bench.url('dawn')}/+log/{DAWN}"
    run("log", span, "--deps")
    answer, more = run("suspects", span, "--failure=-", failure="vk_helpers.cpp\n")
    found = [one for one in answer["suspects"][:2] if one["sha"].startswith(ANGLES)]
    if not found or not found[0]["rolled_by"] or more > 20:
        sys.exit(f"{ANGLES} is not in the top two under its roll, or it took too many requests.")
    print(f"  {ANGLES} is number {answer['suspects'].index(found[0]) + 1} of {answer['commits']}")

    answer, _ = run("affected", f"{bench.crawled('boringssl')}/+/{BORINGSSL}", "--ref=*")
    tags = [r["ref"] for r in answer["refs"] if r["status"] == "affected" and "/tags/" in r["ref"]]
    print(f"  {answer['introduced']}\n  {answer['counts']}\n  {tags}")
    if not answer["introduced"][0]["sha"].startswith(ITS_CAUSE) or len(tags) != 4:
        sys.exit(f"It should be {ITS_CAUSE}, in four tags.")


def _rank(sha: str, found: list) -> int | None:
    return next((place for place, one in enumerate(found, 1) if one.sha == sha), None)


def _report(what: str, ranks: list[int | None], top: int, requests: list[int]) -> None:
    near = sum(rank is not None and rank <= top for rank in ranks)
    print(f"{len(ranks)} {what}: first in {ranks.count(1)}, in the top {top} in {near}\n  {ranks}")
    if requests:
        print(f"  requests: median {median(requests):.0f}, most {max(requests)}", flush=True)


def _labelled(name: str) -> list[dict]:
    return [json.loads(line) for line in (SHARED / f"{name}.jsonl").read_text().splitlines()]


def main(folder: Path, parts: list[str]) -> None:
    with running(folder) as bench:
        bench.mirror()
        bench.cluster.start_pipeline()
        if "examples" in parts:  # first, while nothing is stored
            examples(bench)
        if "failures" in parts:
            rank_failures(bench, _labelled("culprits"))
        if "fixes" in parts:
            rank_fixes(bench, _labelled("introducers"))
        if others := [part for part in parts if part not in ("examples", "failures", "fixes")]:
            print(f"Mined from {', '.join(others)}:")
            for rank, mine in (
                (rank_failures, culprit_cases.failures),
                (rank_fixes, culprit_cases.fixes),
            ):
                rank(
                    bench,
                    (
                        case | {"history": name}
                        for name in others
                        for case in mine(folder / f"{name}.git")
                    ),
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["examples", "failures", "fixes"])
