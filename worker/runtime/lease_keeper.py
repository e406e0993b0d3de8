"""A worker's one spare connection, in its main process, which serves the whole of its pool."""

import os
import signal
import threading
from collections.abc import Collection
from contextlib import suppress
from uuid import UUID

from worker.ledger.leases import SpareConnection
from worker.settings import Settings

_ID_BYTES = 16
_PIPE_BYTES = 65536


class LeaseKeeper:
    """It extends a lease only when asked to, so a dead or frozen process still loses its own."""

    def __init__(self, settings: Settings) -> None:
        self._spare = SpareConnection(settings, "leases")
        self._requests, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        self._in_use = threading.Lock()

    def start(self) -> None:
        # A process forked in the midst of a query could inherit a lock that libc or OpenSSL holds.
        os.register_at_fork(
            before=self._in_use.acquire,
            after_in_parent=self._in_use.release,
            after_in_child=self._in_use.release,
        )
        threading.Thread(target=self._serve, daemon=True).start()

    def ask(self, processes: Collection[UUID]) -> None:
        """Called in a process of the pool. A write this short to a pipe is never split."""
        with suppress(BlockingIOError):
            os.write(self._writer, b"".join(process.bytes for process in processes))

    def _serve(self) -> None:
        # A signal that this thread took would not wake the main one.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while asked := os.read(self._requests, _PIPE_BYTES):
            starts = range(0, len(asked), _ID_BYTES)
            with self._in_use:
                self._spare.extend({UUID(bytes=asked[at : at + _ID_BYTES]) for at in starts})
