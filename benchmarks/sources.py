"""A history's rows by Gitiles and by Git's protocol: python -m benchmarks.sources CLONE [--iree]"""

import argparse
import re
import sys
from pathlib import Path

from benchmarks import yardsticks
from tests.support import oracle
from tests.support.gitiles import Gitiles, GitRepository, iree
from tests.support.histories import git_bytes, git_facts
from tests.support.postgres import running_postgres

_SCORE = re.compile(r'"similarity": \w+')
_MOVED = "SELECT DISTINCT sha FROM git.file_changes WHERE change IN ('rename', 'copy')"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, help="whose default branch is compared")
    parser.add_argument("--iree", action="store_true", help="use the real server's entries")
    arguments = parser.parse_args()
    tip = git_bytes(arguments.clone, "rev-parse", "HEAD").decode().strip()
    with (
        yardsticks.hosted(arguments.clone, iree().tip if arguments.iree else tip) as path,
        running_postgres(durable=False) as postgres,
        Gitiles(serves_git=True, git_streams=True) as host,
    ):
        rows, moved, facts = {}, set(), git_facts(path)
        for via in ("gitiles", "git"):
            is_recorded = arguments.iree and via == "gitiles"
            url = host.add("repository", iree() if is_recorded else GitRepository(path))
            with postgres.cluster() as cluster:
                command = cluster.start("ingest", url, "--via", via)
                assert command.popen.wait() == 0, command.output()
                assert oracle.stored_facts(cluster, url) == facts
                rows[via] = oracle.all_rows(cluster)
                moved.update(cluster.column(_MOVED))
    differing = oracle.differing_commits(*rows.values())
    of_files = all('"position"' in row for _, row in rows["git"] ^ rows["gitiles"])
    print(f"{len(facts.commits):,} commits, {len(rows['git']):,} rows, and by both equal to Git's")
    print(f"{len(moved):,} have a rename, and in {len(differing & moved):,} of those files differ")
    unscored = [{(sha, _SCORE.sub("", row)) for sha, row in found} for found in rows.values()]
    print(f"  in {len(oracle.differing_commits(*unscored)):,} by more than a rename's score")
    print(f"{len(differing - moved):,} others differ")
    return int(not (of_files and differing <= moved))


if __name__ == "__main__":
    sys.exit(main())
