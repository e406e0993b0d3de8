"""Bodies in, records out, with no I/O. Any bytes give a record or an IngestError."""

from worker.formats.documents import commit, commits
from worker.formats.listings import index, refs, walk
from worker.formats.messages import parse_message, parse_messages
from worker.formats.patches import patch
from worker.formats.raw import raw_commit
from worker.formats.times import settle_zone, shows_offsets, with_exact_times, zone_probes
