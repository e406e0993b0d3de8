"""The cases of benchmarks.growth that read a history's messages and people."""

from collections.abc import Iterator

import psutil

from tests.support.costs import Meter
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.histories import Repo

Result = tuple[str, float, float, int]


def _milliseconds(meter: Meter, query: str, expected: int) -> float:
    """Of Postgres's CPU: the best of five stretches of runs, each long enough for its clock."""
    backend = psutil.Process(meter.ask(lambda tx: tx.driver.info.backend_pid))

    def stretch() -> float:
        start, runs = sum(backend.cpu_times()[:2]), 0
        while (used := sum(backend.cpu_times()[:2]) - start) < 0.4:
            assert meter.ask(lambda tx: tx.value(query)) == expected
            runs += 1
        return 1000 * used / runs

    return min(stretch() for _ in range(5))


def reverts(meter: Meter, host: Gitiles, size: int = 200) -> Iterator[Result]:
    def cost(length: int) -> float:
        """Each commit reverts the one before, with the message that Git writes."""
        repo, title = Repo(meter.cluster.home / f"reverts-{length}.git"), "Set a"
        root, tip = repo.commit(files={"a": f"{length}\n"}), repo.commit(title, {"a": "set\n"})
        for number in range(length):
            title, content = f'Revert "{title}"'[:300] + '"', "set" if number % 2 else length
            tip = repo.commit(f"{title}\n\nThis reverts commit {tip}.\n", {"a": f"{content}\n"})
        meter.ingest(url := host.add(f"reverts-{length}", GitRepository(repo)))
        query = f"SELECT count(*) FILTER (WHERE net) FROM git.log('{url}', '{root}', '{tip}')"
        return _milliseconds(meter, query, 1 - length % 2)

    yield f"`git.log` of a chain of {size:,} reverts, ms of CPU", cost(size), cost(10 * size), 12


def mailmaps(meter: Meter, host: Gitiles, size: int = 500) -> Iterator[Result]:
    def cost(number: int) -> float:
        repo = Repo(meter.cluster.home / f"mailmap-{number}.git")
        lines = [f"Wren {n} <w@example.org> Old {n} <wren@example.org>\n" for n in range(number)]
        lines += [f"Wren {n} <wren@example.org>\n" for n in range(number + 1)]
        tip = repo.commit(f"Map {number}", {".mailmap": "".join(lines)})
        for _ in range(number - 1):
            tip = repo.commit(files={}, parents=[tip], branch=None)
        repo.branch("main", tip)
        meter.ingest(url := host.add(f"mailmap-{number}", GitRepository(repo)))
        people = f"git.commit_people WHERE repository = '{url}' AND name = 'Wren {number}'"
        return _milliseconds(meter, f"SELECT count(*) FROM {people}", number)

    name = f"the people of {size:,} commits, with {2 * size:,} mailmap lines for one, ms of CPU"
    yield name, cost(size), cost(10 * size), 12
