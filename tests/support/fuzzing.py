"""Damaged and blown-up files for a parser, and a process with caps to try each one in."""

import os
import random
import resource
import signal
import traceback
from collections.abc import Callable, Sequence
from typing import NamedTuple

import psutil

SECONDS, MEGABYTES = 5, 1000  # of CPU and of memory, for one input
NUMBER = b"\x01#"  # in a sample or a token: a repeated stretch has its count here


class Target(NamedTuple):
    parse: Callable[[bytes], object]  # raises only if something is wrong
    samples: Sequence[bytes]
    tokens: Sequence[bytes]  # what means something in its syntax
    limit: int  # the size of the largest input that it takes


class Outcome(NamedTuple):
    fault: str | None
    seconds: float
    megabytes: float


def generate(target: Target, seed: int, limit: int | None = None) -> bytes:
    """A sample with a few changes. Most costs that grow too fast need two long stretches."""
    chance, limit = random.Random(seed), limit or target.limit
    data = chance.choice(target.samples)
    for _ in range(chance.choice((0, 0, 1, 1, 2, 5))):
        start = chance.randint(0, len(data))
        piece = chance.choice(target.tokens) if chance.random() < 0.8 else chance.randbytes(2)
        data = data[:start] + piece + data[start + chance.choice((0, 0, 1, 3, 12)) :]
    size = limit if chance.random() < 0.15 else int(limit ** chance.uniform(0.4, 1))
    stretches = [_stretch(chance, target, data) for _ in range(chance.choice((0, 1, 1, 2, 2, 3)))]
    for start, piece in sorted(stretches, reverse=True):
        room = size // len(stretches) if chance.random() < 0.8 else chance.randint(0, 2000)
        data = data[:start] + _repeated(piece, room) + data[start:]
    return data.replace(NUMBER, b"0")[:limit]


def _stretch(chance: random.Random, target: Target, data: bytes) -> tuple[int, bytes]:
    """A place, and what to repeat there: a whole line, a few bytes, or tokens."""
    start, way = chance.randint(0, len(data)), chance.random()
    if way < 0.5:
        start = data.rfind(b"\n", 0, start) + 1
        return start, data[start:].partition(b"\n")[0] + b"\n"
    if way < 0.7:
        return start, data[start : start + chance.randint(1, 20)] or b"a"
    return start, b"".join(chance.choices(target.tokens, k=chance.randint(1, 3)))


def _repeated(piece: bytes, room: int) -> bytes:
    if NUMBER not in piece:
        return piece * (room // len(piece))
    times = room // len(piece.replace(NUMBER, b"%d" % (room // len(piece))))
    return b"".join(piece.replace(NUMBER, b"%d" % number) for number in range(1, times + 1))


def capped(parse: Callable[[bytes], object], data: bytes) -> Outcome:
    """Memory is judged by its peak, since a parser may catch the MemoryError of a hard cap."""
    own = psutil.Process().memory_info()  # a fork starts with all that earlier tests have left
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_DATA, (own.data + 2 * MEGABYTES * 10**6,) * 2)
            signal.signal(signal.SIGPROF, signal.SIG_DFL)
            signal.setitimer(signal.ITIMER_PROF, SECONDS)
            parse(data)
        except BaseException:  # noqa: BLE001
            os.write(writer, traceback.format_exc(limit=-2)[:2000].encode(errors="replace"))
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        fault = pipe.read().decode()
    _, status, used = os.wait4(child, 0)
    megabytes = (used.ru_maxrss * 1024 - own.rss) / 10**6
    if megabytes > MEGABYTES:
        fault = f"took more than {MEGABYTES} MB"
    elif status:
        late = os.WTERMSIG(status) == signal.SIGPROF
        fault = f"took more than {SECONDS} s" if late else f"ended with status {status}"
    return Outcome(fault or None, used.ru_utime + used.ru_stime, megabytes)
