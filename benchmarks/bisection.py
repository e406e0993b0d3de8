"""Whether `bisect` finds every planted culprit, and in how many tests:

python -m benchmarks.bisection [SEEDS [DIR]]

Each seed makes a straight history with rolls and rollbacks, and one with merges too. Every commit
is planted in turn, and Git says which builds have it. With DIR, as for benchmarks.culprits, each
commit of a range of Dawn and of its rolls of ANGLE is planted too.
"""

import math
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from benchmarks import culprits
from benchmarks.culprit_cases import git
from tests.support.bisecting import commits_in, straight_superproject
from tests.support.superprojects import random_superproject
from worker.questions import bisect, log

Holds = Callable[[str, dict[str, str]], set[str]]


def plant_each(bench: culprits.Bench, url: str, old: str, new: str, holds: Holds) -> Counter:
    """How many tests over log2 each search took, or how it ended if not at the culprit."""
    entries = [e for e in bench.ask(log.Question(url, old, new, deps=True))[0].entries if e.sha]
    ask = cache(lambda *marks: bench.ask(bisect.Question(url, old, new, *marks))[0])
    outcomes: Counter = Counter()
    for entry in entries:
        marks: list[tuple[str, ...]] = [(), ()]
        while test := (answer := ask(*marks)).test:
            marks[(entry.sha in holds(test.sha, test.pins)) != entry.removed] += (test.id,)
        if answer.culprit.sha == entry.sha:
            outcomes[f"{sum(map(len, marks)) - math.ceil(math.log2(len(entries))):+}"] += 1
        elif entry.dependency and answer.culprit.unopened:
            outcomes["at a roll that is named as unopened"] += 1
        else:
            outcomes["wrong"] += 1
            print(f"  {url} {old}..{new}: {entry} gave {answer.culprit}")
    return outcomes


def in_dawn(folder: Path, sha: str, pins: dict[str, str]) -> set[str]:
    dawn, path = folder / "dawn.git", "third_party/angle"
    pin = pins.get(path) or git(dawn, "rev-parse", f"{sha}:{path}").strip()
    return _recent(dawn, sha) | _recent(folder / "angle.git", pin)


@cache
def _recent(clone: Path, sha: str) -> set[str]:
    return set(git(clone, "rev-list", "-500", sha).split())


def main(seeds: int, clones: Path | None) -> int:
    results = {"straight": Counter(), "with merges": Counter()}
    with tempfile.TemporaryDirectory() as folder, culprits.running(clones or Path()) as bench:
        if clones:
            bench.mirror()
        bench.cluster.start_pipeline()
        for seed in range(seeds):
            straight = straight_superproject(bench.host, Path(folder), seed)
            merged = random_superproject(bench.host, Path(folder), 1000 + seed, ["gitlink"])
            for name, top in zip(results, (straight, merged), strict=False):
                line = top.repo.git("rev-list", "--first-parent", "main").split()
                holds = partial(commits_in, top)
                results[name] += plant_each(bench, top.url, line[-2], line[0], holds)
            print(f"After seed {seed}: {results}", file=sys.stderr)
        if clones:
            ends = bench.url("dawn"), *culprits.DAWN.split("..")
            results["Dawn"] = plant_each(bench, *ends, partial(in_dawn, clones))
            began = time.perf_counter()
            bench.ask(bisect.Question(*ends))
            print(f"One step in Dawn: {time.perf_counter() - began:.2f} s")
    for name, outcomes in results.items():
        print(
            f"{name}: {outcomes.total()} planted; tests over log2: {dict(sorted(outcomes.items()))}"
        )
    is_slow = any(key[0] == "+" and int(key) > 1 for key in results["straight"])
    return int(is_slow or any(outcomes["wrong"] for outcomes in results.values()))


if __name__ == "__main__":
    sys.exit(
        main(int(sys.argv[1]) if sys.argv[1:] else 10, Path(sys.argv[2]) if sys.argv[2:] else None)
    )
