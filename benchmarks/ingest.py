"""Ingestion, beside Perceval and a bare COPY: python -m benchmarks.ingest IREE_CLONE

With `--only crawl` it takes two to three minutes.
"""

import argparse
import os
import sys
from pathlib import Path

from benchmarks import by_git
from benchmarks.cases import Bench
from tests.support.gitiles import Gitiles
from tests.support.postgres import running_postgres
from tests.support.shared import SHARED

CASES = [
    "crawl",
    "shuffled",
    "distant",
    "slow_host",
    "watched",
    "indexed",
    "backlog",
    "help",
    "scale",
    "git_counts",
    "git_blobless",
    "git_dependency",
    "git_growth",
]
NEED_A_CLONE = {"git_counts", "git_blobless", "git_dependency"}
NEED_IREE = {"crawl", "shuffled", "slow_host", *NEED_A_CLONE}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", nargs="?", type=Path, help="of iree-org/iree, to serve and read")
    parser.add_argument("--stablehlo", type=Path, help="a clone of openxla/stablehlo")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--runs", type=int, default=3, help="the short cases give their median")
    parser.add_argument("--perceval", default=Path(sys.executable).with_name("perceval"))
    arguments = parser.parse_args()
    if arguments.clone and not Path(arguments.perceval).exists():
        parser.error("Perceval is not installed. Run: pip install '.[benchmark]'")

    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    missed = 0
    with running_postgres() as postgres, Gitiles() as host:
        bench = Bench(
            postgres, host, arguments.clone, arguments.perceval, arguments.runs, arguments.stablehlo
        )
        for case in arguments.only:
            if case in NEED_IREE and not (SHARED / "gitiles").is_dir():
                print(f"{case}: skipped, since the IREE corpus is not in ../shared/gitiles")
                continue
            if case in NEED_A_CLONE and not arguments.clone:
                print(f"{case}: skipped, since no clone of IREE is given")
                continue
            if case == "git_dependency" and not arguments.stablehlo:
                print(f"{case}: skipped, since no clone of StableHLO is given")
                continue
            module, name = (by_git, case[4:]) if case.startswith("git_") else (Bench, case)
            for line, met in getattr(module, name)(bench):
                print(line + {None: "", True: "  [met]", False: "  [MISSED]"}[met], flush=True)
                missed += met is False
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
