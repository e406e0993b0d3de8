"""Runs long-lived parts as child processes, restarts one that dies, and stops them all."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.process import BaseProcess
from typing import Self

import structlog

from worker.errors import IngestError

log = structlog.get_logger()

_STOP_SECONDS = 9
_RESTART_SECONDS = 1
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


class Supervisor:
    """Forks, so that children share what is already loaded and start at once."""

    def __init__(self, parts: Mapping[str, Callable[[], None]]) -> None:
        self._parts = parts
        self._children: dict[str, BaseProcess] = {}
        self._started = 0.0

    def __enter__(self) -> Self:
        for name in self._parts:
            self._start(name)
        return self

    def __exit__(self, *_: object) -> None:
        # A second Ctrl-C must not cut this short, or children would outlive their servers.
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in _STOP_SIGNALS}
        for child in self._children.values():
            child.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        for child in self._children.values():
            child.join(max(deadline - time.monotonic(), 0))
            child.kill()
            child.join()
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def revive(self) -> None:
        for name, child in self._children.items():
            if not child.is_alive() and time.monotonic() - self._started > _RESTART_SECONDS:
                log.warning("restarting", part=name, status=child.exitcode)
                self._start(name)

    def _start(self, name: str) -> None:
        arguments = (self._parts[name], os.getpid())
        child = multiprocessing.get_context("fork").Process(target=_run, args=arguments, name=name)
        # Until the child has its own handlers, a signal would run this process's in it.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            child.start()
            self._children[name], self._started = child, time.monotonic()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)


def _run(part: Callable[[], None], parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to act on
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_stop_with, args=(parent,), daemon=True).start()
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        part()
    except KeyboardInterrupt:
        pass
    except IngestError as error:
        log.error("cannot run", error=str(error))


def _stop_with(parent: int) -> None:
    """A parent that is killed outright must leave no one behind."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)
