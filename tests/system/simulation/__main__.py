"""The long simulation: python -m tests.system.simulation --faults 10000"""

import argparse
from collections import Counter
from contextlib import nullcontext
from itertools import count

from tests.support.postgres import running_postgres
from tests.system.simulation.broken import BROKEN
from tests.system.simulation.run import simulate

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--faults", type=int, default=1, help="run seeds until there were so many")
parser.add_argument("--seed", type=int, default=0, help="the first")
parser.add_argument("--steps", type=int, default=400, help="for each seed")
parser.add_argument("--break", dest="broken", choices=BROKEN, help="must fail")
arguments = parser.parse_args()

faults = Counter()
with running_postgres(durable=False) as postgres, BROKEN.get(arguments.broken, nullcontext)():
    for seed in count(arguments.seed):
        faults += simulate(postgres, seed, arguments.steps).faults
        print(f"Up to seed {seed}: {faults.total():,} faults, {dict(faults)}", flush=True)
        if faults.total() >= arguments.faults:
            break
print("Nothing was lost, doubled, stuck or falsely complete.")
