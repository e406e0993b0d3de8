"""Imports the product once, and forks a copy of itself for each command. See `forking.py`."""

import atexit
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import metadata

import worker.cli
from worker.sources.network import check_network_settings

# What commands load only once they run.
_LOADED_LATE = """
alembic.command alembic.config celery.app.builtins celery.app.log celery.app.trace
celery.events.receiver celery.worker.consumer.delayed_delivery encodings.idna httpcore2
multiprocessing.popen_fork sqlalchemy.dialects.postgresql.psycopg
uvicorn.loops.asyncio uvicorn.protocols.http.h11_impl worker.cli.foreground
"""


def preload() -> None:
    gc.disable()
    # Each process of Celery's would read every installed package's metadata to find these.
    metadata.entry_points = cache(metadata.entry_points)
    metadata.entry_points(group="celery.result_backends")
    for name in worker.cli.cli.commands:
        worker.cli.load(name)
    for name in _LOADED_LATE.split():
        importlib.import_module(name)
    check_network_settings()  # loads the certificates
    gc.freeze()  # so that a collection does not copy the shared memory
    gc.enable()


def serve(requests: socket.socket) -> dict:
    """Returns only in a new child, with its request. Ends when the tests do."""
    reports: dict[int, int] = {}  # by pid, the pipe that takes its exit status
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        if woken in select.select([woken, requests], [], [])[0]:
            os.read(woken, 4096)
            _reap(reports)
            continue
        message, descriptors, *_ = socket.recv_fds(requests, 1, 5)
        if not message:
            for pid in reports:
                os.killpg(pid, signal.SIGKILL)
            os._exit(0)
        request, report, *streams = descriptors
        if pid := os.fork():
            reports[pid] = report
            for descriptor in (request, *streams):
                os.close(descriptor)
            continue
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.setpgid(0, 0)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        os.write(report, b"%d\n" % os.getpid())
        for descriptor in (requests.detach(), woken, wake, report, *streams, *reports.values()):
            os.close(descriptor)
        with os.fdopen(request) as file:
            return json.load(file)


def _reap(reports: dict[int, int]) -> None:
    for pid in list(reports):
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            report = reports.pop(pid)
            with suppress(BrokenPipeError):
                os.write(report, b"%d\n" % os.waitstatus_to_exitcode(status))
            os.close(report)


def become(request: dict) -> None:
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    module, *sys.argv[1:] = request["arguments"]
    try:
        runpy.run_module(module, run_name="__main__")
    except SystemExit as end:
        if isinstance(end.code, str):
            raise
        # An ordinary exit, but for freeing each object, which would copy all the shared memory.
        threading._shutdown()
        atexit._run_exitfuncs()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(end.code or 0)


if __name__ == "__main__":
    preload()
    become(serve(socket.socket(fileno=int(sys.argv[1]))))
