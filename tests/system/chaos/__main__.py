"""The long chaos run: python -m tests.system.chaos [--seeds 10] [--pgbouncer] [--break GUARD]"""

import argparse
import sys
import time
from collections import Counter
from pprint import pprint

from tests.support.gitiles import Generated, Gitiles, iree
from tests.support.postgres import running_postgres
from tests.support.shared import SHARED
from tests.system.chaos.broken import GUARDS
from tests.system.chaos.run import Chaos
from tests.system.chaos.workload import Workload

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=10)
parser.add_argument("--first", type=int, default=1, help="the first seed")
parser.add_argument("--small", action="store_true", help="a generated history of 2,500 commits")
parser.add_argument("--pgbouncer", action="store_true", help="in transaction mode")
parser.add_argument("--break", dest="broken", choices=GUARDS, help="the run must then fail")
arguments = parser.parse_args()

with running_postgres() as postgres, Gitiles() as host:
    has_iree = (SHARED / "gitiles").is_dir() and not arguments.small
    commits, ids = (2500, 400) if arguments.small else (20_000, 3000)
    workload = Workload(host, iree() if has_iree else Generated(commits), ids=ids)
    print(f"A crawl of {'IREE' if has_iree else 'a generated history'}, {len(workload.ids):,} IDs")
    chaos, totals = Chaos(postgres, host, workload), Counter()
    host.delay_per_commit = 0.004  # so that the crawl lasts as long as the faults do
    for seed in range(arguments.first, arguments.first + arguments.seeds):
        began = time.monotonic()
        report = chaos.run(
            seed, broken=arguments.broken, pgbouncer=arguments.pgbouncer, patience=60
        )
        counts = {"faults": report.faults, "during the crawl": report.during_the_crawl}
        totals.update(counts | report.harm)
        print(f"seed {seed}: {counts | report.harm}, {time.monotonic() - began:.0f} s", flush=True)
        if any(report.harm.values()):
            print(f"  {report.lost=}\n  {report.doubled=}\n  {report.stuck[:10]=}", flush=True)
            pprint(report.last_words, width=1000)
print(f"in all: {dict(totals)}")
sys.exit(any(totals[name] for name in report.harm))
