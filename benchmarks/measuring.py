"""Wall time, requests, CPU and peak memory of one piece of work."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.gitiles import Gitiles


@dataclass
class Figures:
    seconds: float = 0
    requests: int = 0
    cpu: float = 0  # of the whole machine, Postgres and Redis too, but for the test server's
    megabytes: float = 0  # the peak of the largest process, servers aside

    def __str__(self) -> str:
        requests = f"{self.requests:,} requests, " * bool(self.requests)
        memory = f", {self.megabytes:.0f} MB" * bool(self.megabytes)
        return f"{self.seconds:.2f} s, {requests}{self.cpu:.1f} s of CPU{memory}"


@contextmanager
def measured(host: Gitiles | None = None) -> Iterator[Figures]:
    figures, ended = Figures(), threading.Event()
    asked = len(host.requests) if host else 0

    def sample() -> None:
        while not ended.wait(0.25):
            figures.megabytes = max(figures.megabytes, _largest_peak())

    (sampler := threading.Thread(target=sample, daemon=True)).start()
    cpu, began = _cpu(without_own=bool(host)), time.perf_counter()
    yield figures
    figures.seconds = time.perf_counter() - began
    figures.cpu = _cpu(without_own=bool(host)) - cpu
    figures.requests = len(host.requests) - asked if host else 0
    ended.set()
    sampler.join()
    figures.megabytes = max(figures.megabytes, _largest_peak())


def _cpu(*, without_own: bool) -> float:
    machine = psutil.cpu_times()
    busy = machine.user + machine.nice + machine.system + machine.irq + machine.softirq
    return busy - time.process_time() * without_own


def _largest_peak() -> float:
    peaks = [0.0]
    for process in psutil.Process().children(recursive=True):
        with suppress(OSError):
            status = Path(f"/proc/{process.pid}/status").read_text()
            if peak := re.match(r"Name:\t(?!postgres|redis)(?s:.*)VmHWM:\s*(\d+)", status):
                peaks.append(int(peak[1]) * 1024 / 1e6)
    return max(peaks)
