"""Fuzzes the parsers, with caps on each input's time and memory: python -m benchmarks.fuzz"""

import argparse
import sys
import time
from importlib import import_module
from itertools import count
from pathlib import Path

from tests.support.fuzzing import Target, capped, generate

# Each has a table, TARGETS, which its seeded tests use too.
MODULES = ("tests.formats.pins.fuzz_targets", "tests.formats.fuzz_targets")


def fuzz(name: str, target: Target, first: int, minutes: float, keep: Path | None) -> int:
    """Returns the number of faults."""
    end, faults, seconds, megabytes, largest = time.monotonic() + 60 * minutes, 0, 0.0, 0.0, 0
    for seed in count(first):
        data = generate(target, seed)
        outcome = capped(target.parse, data)
        seconds, megabytes = max(seconds, outcome.seconds), max(megabytes, outcome.megabytes)
        largest = max(largest, len(data))
        if outcome.fault:
            faults += 1
            print(f"{name}, seed {seed}, {len(data):,} bytes: {outcome.fault}", flush=True)
            if keep:
                (keep / f"{name}-{seed}").write_bytes(data)
        if time.monotonic() > end:
            break
    print(
        f"{name}: {seed - first + 1:,} inputs of up to {largest:,} bytes, {faults} faults; "
        f"at most {seconds:.1f} s and {megabytes:.0f} MB",
        flush=True,
    )
    return faults


def main() -> int:
    targets = {name: t for module in MODULES for name, t in import_module(module).TARGETS.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=targets, default=list(targets))
    parser.add_argument("--minutes", type=float, default=10, help="for each parser")
    parser.add_argument("--seed", type=int, default=0, help="that of the first input")
    parser.add_argument("--keep", type=Path, help="a folder for the inputs that fail")
    given = parser.parse_args()
    faults = [fuzz(n, targets[n], given.seed, given.minutes, given.keep) for n in given.only]
    return int(any(faults))


if __name__ == "__main__":
    sys.exit(main())
