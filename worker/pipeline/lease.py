"""This process's row in the ledger, renewed by a thread for as long as the process lives."""

import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import psycopg

from worker.db.connection import OUTAGES, Database
from worker.ledger import leases
from worker.ledger.claims import Claim
from worker.settings import Settings

_RENEWALS = 6  # in the time of one lease


class Lease:
    def __init__(self, settings: Settings, roles: Sequence[str], *, lock_seconds: int = 0) -> None:
        self._id = uuid.uuid4()
        # Its sessions carry its ID, so that they can be ended if it freezes.
        self.database = Database(
            settings, name=str(self._id), pipeline=True, lock_seconds=lock_seconds
        )
        self._roles = roles
        self._seconds = settings.lease_seconds
        self._renewed = -float("inf")
        self._ended = 0
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, daemon=True)

    def start(self) -> None:
        self._renewer.start()

    @contextmanager
    def claim(self) -> Iterator[Claim]:
        """Whatever the claim still holds at the end is handed back, as soon as Postgres allows."""
        if time.monotonic() - self._renewed > self._seconds / 2:
            self._renew()
        try:
            yield Claim(self._id, self._ended + 1)
        except BaseException:
            self._ended += 1
            with suppress(*OUTAGES):
                self._renew()
            raise
        self._ended += 1

    def release(self) -> None:
        self._released.set()
        self._renewer.join(1)
        with suppress(*OUTAGES), self.database.statements() as tx:
            leases.hand_back(tx, Claim(self._id, self._ended + 1))
            leases.leave(tx, self._id)
        self.database.close()

    def _keep_renewing(self) -> None:
        # A signal that this thread took would not wake the main one.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        pause = 0.0
        while not self._released.wait(pause):
            try:
                self._renew()
                pause = self._seconds / _RENEWALS
            except (*OUTAGES, psycopg.Error):  # whatever it is, this thread must outlive it
                pause = min(self._seconds / _RENEWALS, 1)

    def _renew(self) -> None:
        began, name = time.monotonic(), f"{socket.gethostname()}:{os.getpid()}"
        # Frozen inside a transaction, it would keep its row locked, and so never expire.
        with self.database.statements() as tx:
            leases.hand_back(tx, Claim(self._id, self._ended))
            leases.renew(tx, self._id, name, self._roles, self._seconds)
        self._renewed = began
