"""Ingestion by Git's protocol, beside the same work done with a clone from the same server."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from benchmarks import yardsticks
from benchmarks.cases import ALL_STAGES, Bench, Lines, middle
from benchmarks.measuring import Figures, measured
from tests.support import oracle
from tests.support.gitiles import Gitiles, GitRepository, iree
from tests.support.histories import git_bytes

_MOST_MEGABYTES = 500


def counts(bench: Bench) -> Lines:
    """IREE with line counts."""
    commits = oracle.iree_facts()["commit_count"]
    with _serving(bench, yardsticks.hosted(bench.clone, iree().tip)) as (url, path):
        expected = oracle.git_counts(path)
        ours, command, rival, limit = _in_turns(
            bench,
            lambda: _crawl(bench, url, expected, patches=True),
            lambda: bench.command(False, url, "--patches"),
            lambda: yardsticks.perceval_cloning(bench.perceval_program, url, commits, bench.host),
            lambda: yardsticks.clone_and_numstat(url, bench.host),
        )
    yield f"a clone, and git log --numstat on {os.cpu_count()} cores: {limit}", None
    yield f"Perceval, with its clone: {rival}", None
    for name, figures in (("workers running", ours), ("one command", command)):
        is_modest = figures.requests <= 20 and figures.megabytes <= _MOST_MEGABYTES
        yield f"IREE by Git with line counts, {name}: {figures}", is_modest
        ratio, share = rival.seconds / figures.seconds, figures.seconds / limit.seconds
        yield f"  {ratio:.2f} times Perceval's speed, {share:.2f} times the limit", ratio >= 1.3


def blobless(bench: Bench) -> Lines:
    """IREE without line counts, by each source."""
    with _serving(bench, yardsticks.hosted(bench.clone, iree().tip)) as (url, _):
        by_git, by_gitiles, pair = _in_turns(
            bench,
            lambda: _crawl(bench, url),
            lambda: _crawl(bench, bench.iree, via="gitiles"),
            lambda: yardsticks.clone_and_raw_log(url, bench.host),
        )
        with_renames = yardsticks.clone_and_raw_log(url, bench.host, renames=True)
    yield f"a clone with no blobs, and git log --raw: {with_renames}", None
    yield f"the same with --no-renames: {pair}", None
    yield f"IREE by Gitiles: {by_gitiles}; {by_gitiles.seconds / pair.seconds:.2f} times that", None
    ratio = by_git.seconds / pair.seconds
    met = ratio <= 2 and by_git.megabytes <= _MOST_MEGABYTES
    yield f"IREE by Git: {by_git}; {ratio:.2f} times that", met


def dependency(bench: Bench) -> Lines:
    """A range of IREE over eight rolls of StableHLO, with both on a plain Git host."""
    path, upstream = "third_party/stablehlo", bench.stablehlo
    known = set(git_bytes(upstream, "rev-list", "HEAD").decode().split())
    raw = git_bytes(
        bench.clone, "log", "--raw", "--no-abbrev", "--format=%H", iree().tip, "--", path
    )
    rolls = re.findall(r"(\w{40})\n\n:160000 160000 \w+ (\w+)", raw.decode())
    # Some pins are on IREE's fork only.
    (new, new_pin), *_, (old, old_pin) = [roll for roll in rolls if roll[1] in known][:8]
    with (
        _serving(bench, yardsticks.hosted(bench.clone, iree().tip)) as (url, _),
        _serving(bench, nullcontext(upstream)) as (pinned, _),
        bench.postgres.cluster() as cluster,
    ):
        cluster.set(MIRRORS=f"https://github.com/iree-org/stablehlo={pinned}")
        with measured(bench.host) as figures:
            log = cluster.json(
                "log", f"{url}/+log/{old}..{new}", "--deps", "--path", path, "--json"
            )
    found = sorted(entry["sha"] for entry in log["entries"] if entry["dependency"] == path)
    expected = git_bytes(upstream, "rev-list", f"{old_pin}..{new_pin}", "--", ".").decode().split()
    yield f"IREE's {old[:10]}..{new[:10]}, from nothing stored: {figures}", None
    yield f"  {len(found):,} commits of StableHLO, as Git has them", found == sorted(expected) != []


def growth(bench: Bench) -> Lines:
    """Made-up commits of three files each, with line counts."""
    seconds = {}
    for count in (10_000, 100_000):
        with _serving(bench, _made_up(count)) as (url, _), bench.workers(ALL_STAGES) as cluster:
            figures = bench.timed(cluster, [url], patches=True, via="git")
            counted = "SELECT count(DISTINCT sha), sum(lines_added) FROM git.file_changes"
            assert cluster.rows(counted) == [(count, 3 * count)]
        seconds[count] = figures.seconds
        yield f"{count:,} commits by Git: {figures}", figures.megabytes <= _MOST_MEGABYTES
    ratio = max(seconds.values()) / min(seconds.values())
    yield f"  {ratio:.1f} times as long", ratio <= 12


def _crawl(bench: Bench, url: str, counts=None, via="git", **options) -> Figures:
    with bench.workers(ALL_STAGES) as cluster:
        figures = bench.timed(cluster, [url], via=via, **options)
        assert oracle.iree_figures(cluster, url) == oracle.iree_facts()
        assert counts is None or oracle.stored_counts(cluster) == counts
    return figures


def _in_turns(bench: Bench, *runs: Callable[[], Figures]) -> Iterator[Figures]:
    """Since the machine's speed drifts, and these are compared with each other."""
    turns = [[run() for run in runs] for _ in range(bench.runs)]
    return map(middle, zip(*turns, strict=True))


@contextmanager
def _serving(bench: Bench, repository) -> Iterator[tuple[str, Path]]:
    """On a host of its own, which has no Gitiles. Its requests count as the bench's."""
    with repository as path, Gitiles(serves_gitiles=False, serves_git=True) as host:
        host.git_streams, host.requests = True, bench.host.requests
        yield host.add("repository", GitRepository(path)), path


@contextmanager
def _made_up(count: int) -> Iterator[Path]:
    def commit(number: int) -> str:
        places = range(3 * number, 3 * number + 3)
        files = (f"d{n // 400 % 25}/e{n // 20 % 20}/f{n % 20}" for n in places)
        return (
            f"commit refs/heads/main\ncommitter A <a@example.org> {10**9 + number} +0000\n"
            f"data <<.\nChange {number}\n.\n"
            + "".join(f"M 100644 inline {file}\ndata <<.\n{file} {number}\n.\n" for file in files)
        )

    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "init", "-q", "--bare", "-b", "main", folder], check=True)
        stream = "".join(map(commit, range(count))).encode()
        git_bytes(folder, "fast-import", "--quiet", stdin=stream)
        git_bytes(folder, "repack", "-adbq")
        yield Path(folder)
