"""Bodies in, records out, with no I/O. Any bytes give a record or an IngestError."""

from worker.parse.documents import commit, commits
from worker.parse.graph import walk
from worker.parse.listings import index, refs
from worker.parse.messages import meaning
from worker.parse.patches import patch
from worker.parse.raw import raw_commit
from worker.parse.zones import settle_zone, shows_offsets, with_exact_times, zone_probes

__all__ = [
    "commit",
    "commits",
    "index",
    "meaning",
    "patch",
    "raw_commit",
    "refs",
    "settle_zone",
    "shows_offsets",
    "walk",
    "with_exact_times",
    "zone_probes",
]
