"""Mends taken out on purpose, to show that the simulation finds what they mend."""

from unittest import mock

from worker.ledger import claims, upkeep
from worker.pipeline import retries

_PRUNE_ALL = """
DELETE FROM ingest.jobs
WHERE state IN ('done', 'replaced', 'cancelled') AND finished_at < now() - interval '25 hours'
"""


def prune(tx):
    tx.run(_PRUNE_ALL)


BROKEN = {
    "foreground": lambda: mock.patch.object(claims, "shares", lambda *_: [claims.Share()]),
    "pruning": lambda: mock.patch.object(upkeep, "prune", prune),
    "outages": lambda: mock.patch.object(retries, "_POSTGRES_IS_DOWN", ("08", "53", "57")),
}
