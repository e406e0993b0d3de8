"""Work at one size and at ten times that: python -m benchmarks.growth"""

import argparse
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from statistics import mean

import psutil

from benchmarks.growth_histories import mailmaps, reverts
from tests.formats.pins.test_sources import manifest, pins_of
from tests.support import growth
from tests.support.costs import Meter, metered
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.histories import Repo
from tests.support.postgres import running_postgres
from worker import logs

# What was measured, its cost at the two sizes, and the highest ratio that is allowed.
Result = tuple[str, float, float, int]


def ranges(meter: Meter, host: Gitiles, size: int = 17_000) -> Iterator[Result]:
    backend = psutil.Process(meter.ask(lambda tx: tx.driver.info.backend_pid))

    def costs(length: int) -> tuple[int, float]:
        query, *arguments = growth.two_branches(meter, length)
        found, times = [], []
        for _ in range(2):
            began = sum(backend.cpu_times()[:2])
            ask = partial(meter.ask, lambda tx: found.extend(tx.driver.execute(query, arguments)))
            buffers = meter.buffers(ask)
            times.append(1000 * (sum(backend.cpu_times()[:2]) - began))
        assert found == [(length,), (length,)]
        return buffers, min(times)

    buffers, milliseconds = zip(costs(size), costs(10 * size), strict=True)
    name = f"a range between two branches of {size:,} commits each"
    yield f"{name}, buffers", *buffers, 12
    yield f"{name}, ms of CPU", *milliseconds, 12


def pushes(meter: Meter, host: Gitiles, size: int = 2000) -> Iterator[Result]:
    ways = {
        "": {},
        " --patches": {"patches": True},
        " --patches --ref main": {"patches": True, "refs": ("main",)},
        " --deps": {"deps": True},
    }
    for since in (False, True):
        small, large = (growth.Pushed(meter, host, n, since=since) for n in (size, 10 * size))
        for flags, options in ways.items():
            name = f"a push onto {size:,} commits{' --since' * since}{flags}, buffers"
            yield name, small.cost(**options), large.cost(**options), 2


def pins(meter: Meter, host: Gitiles, size: int = 300) -> Iterator[Result]:
    backend = psutil.Process(meter.ask(lambda tx: tx.driver.info.backend_pid))

    def milliseconds(work: Callable[[], object]) -> float:
        began = sum(backend.cpu_times()[:2]) + time.thread_time()
        work()
        return 1000 * (sum(backend.cpu_times()[:2]) + time.thread_time() - began)

    def costs(number: int) -> tuple[float, float]:
        repo = Repo(meter.cluster.home / f"pins-{number}.git")
        entries = {f"src/{n}": f"https://git.example/{n}@{'a' * 40}" for n in range(number)}
        old, new = (repo.commit(files={"DEPS": f"deps = {deps}"}) for deps in ({}, entries))
        url = host.add(f"pins-{number}", GitRepository(repo))
        storing = milliseconds(partial(meter.ingest, f"{url}/+log/{old}..{new}", deps=True))
        query = f"SELECT count(problem) FROM git.log('{url}', '{old}', '{new}', true)"

        def ask() -> None:
            assert meter.ask(lambda tx: tx.value(query)) == number

        return storing, mean(milliseconds(ask) for _ in range(5))

    storing, asking = zip(costs(size), costs(10 * size), strict=True)
    yield f"storing a commit that adds {size:,} pins, ms of CPU", *storing, 12
    yield "`git.log` of that commit, ms of CPU", *asking, 12


def manifests(meter: Meter, host: Gitiles, size: int = 499) -> Iterator[Result]:
    def cost(number: int) -> float:
        projects = "".join(f'<project name="a" path="{n}"/>' for n in range(number))
        text = manifest(projects + f'<extend-project name="a" revision="{"a" * 40}"/>' * number)
        read = partial(pins_of, {"default.xml": text})
        assert [pin.revision for pin in read().pins.values()] == ["a" * 40] * number
        return 1000 * min(timeit.repeat(read, timer=time.thread_time, repeat=7, number=1))

    name = f"a manifest with {size:,} projects and extensions of one name, ms of CPU"
    yield name, cost(size), cost(10 * size), 12


def snapshot(meter: Meter, host: Gitiles, size: int = 70) -> Iterator[Result]:
    if size < 700:
        print("For 700 and 7,000 crawls, which take three minutes: --only snapshot --size 700")
    early, late = growth.idle_crawls(meter, host, 1, [size, 10 * size], sample=min(size, 50))
    yield f"an idle crawl after {size:,} under one snapshot, buffers", early[0], late[0], 2
    yield "the backlog in `status` at those times, buffers", early[1], late[1], 2


def failures(meter: Meter, host: Gitiles, size: int = 10_000) -> Iterator[Result]:
    costs = [growth.scheduler_with_failures(meter, more) for more in (size, 9 * size)]
    yield f"the scheduler's chores with {size:,} failures, buffers", *costs, 2


def main() -> int:
    every = (ranges, pushes, pins, manifests, snapshot, failures, reverts, mailmaps)
    cases = {case.__name__: case for case in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--size", type=int, help="the smaller one, in place of each case's own")
    arguments = parser.parse_args()
    logs.configure("error")
    missed = 0
    with running_postgres(durable=False) as postgres, Gitiles() as host:
        for case in arguments.only:
            with metered(postgres) as meter:
                given = [arguments.size] if arguments.size else []
                for name, small, large, most in cases[case](meter, host, *given):
                    missed += (miss := large > most * small)
                    print(
                        f"{name}: {small:,.0f}; at ten times the size {large:,.0f}, "
                        f"{large / small:.2f} times as much  [{'MISSED' if miss else 'met'}]",
                        flush=True,
                    )
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
