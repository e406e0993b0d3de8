"""Peak memory and CPU time of `ingest` on the largest inputs, and on some past a limit. Linux only.

Run it from the project's folder: python -m benchmarks.limits
It exits with 1 if a case ends wrongly or takes 1 GB; 1.25 GB for the one near the body limit.
"""

import re
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.cluster import Cluster, Process
from tests.support.gitiles import Generated, Gitiles, GitRepository, faults
from tests.support.gitiles.source import Source
from tests.support.histories import Repo
from tests.support.postgres import running_postgres
from tests.system.test_limits import GIGABYTE, Flood, inflating_to, long_message, wide_commit

_SAMPLE_SECONDS = 0.1
_FILES = "SELECT count(*) FROM git.file_changes"
_MESSAGE_BYTES = "SELECT octet_length(message) FROM git.commits"
_REFUSED = "SELECT count(*) FROM ingest.jobs WHERE state = 'failed' AND error ~ 'limit of|nested'"


@dataclass(frozen=True)
class Case:
    name: str
    source: Source
    query: str = _REFUSED
    expected: int = 1
    fault: faults.Fault | None = None
    target: str = "/+/HEAD"
    most_bytes: float = GIGABYTE


def cases(folder: Path) -> Iterator[Case]:
    wide, small = wide_commit(200_000), Generated(1)
    yield Case("an ordinary commit", small, _FILES, 8)
    yield Case("200,000 files", wide, _FILES, 200_000)
    yield Case("200,000 files, in a crawl", wide, _FILES, 200_000, target="")
    yield Case("700,000 files", wide_commit(700_000), _FILES, 700_000, most_bytes=1.25 * GIGABYTE)
    repo, message = Repo(folder / "long.git"), long_message()
    repo.commit(message)
    yield Case("a 5 MB message", GitRepository(repo), _MESSAGE_BYTES, len(message.encode()))
    yield Case("a body with no end", small, fault=Flood())
    yield Case("gzip that inflates to 4 GiB", small, fault=faults.Body(inflating_to(4096), True))
    yield Case("JSON 5,000,000 levels deep", small, fault=faults.Body(b"[" * 5_000_000))


def peaks(process: Process) -> tuple[int, int]:
    """The largest process's high-water mark, and the highest sum of all, sharing counted once."""
    largest = together = 0
    while process.popen.poll() is None:
        with suppress(psutil.Error, OSError):  # one of them has just ended
            family = process.family()
            together = max(together, sum(member.memory_full_info().pss for member in family))
            largest = max(largest, *(_high_water(member.pid) for member in family))
        time.sleep(_SAMPLE_SECONDS)
    return largest, together


def _high_water(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def _cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(case: Case, cluster: Cluster, host: Gitiles) -> bool:
    url = host.add("project", case.source)
    if case.fault:
        host.inject(case.fault, times=None)
    began = _cpu_seconds()
    largest, together = peaks(cluster.start("ingest", url + case.target))
    seconds = _cpu_seconds() - began
    right = cluster.value(case.query) == case.expected
    outcome = "WRONG" if not right else "refused" if case.fault else "stored whole"
    figures = f"{largest / 1e6:.0f} MB | {together / 1e6:.0f} MB | {seconds:.1f} s"
    print(f"| {case.name} | {outcome} | {figures} |", flush=True)
    return right and max(largest, together) < case.most_bytes


def main() -> int:
    print("| input | outcome | largest process | all processes | CPU time |")
    print("| --- " * 5 + "|")
    passed = []
    with tempfile.TemporaryDirectory() as folder, running_postgres() as postgres:
        for case in cases(Path(folder)):
            with postgres.cluster() as cluster, Gitiles() as host:
                passed.append(measure(case, cluster, host))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
