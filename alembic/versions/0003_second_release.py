"""The tables of the second release, a script for each topic"""

import msgspec
import zstandard
from alembic import op

from worker.db.schema import run_scripts

revision = "0003"
down_revision = "0002"

_FETCHED = ("main", "raws", "listings")
_PARSED = ("commits", "problems", "walk", "refs", "head", "names", "patch")


def upgrade() -> None:
    _name_the_fields_of_staged_bodies()
    run_scripts(op.get_bind(), revision)


def _name_the_fields_of_staged_bodies() -> None:
    """They were arrays of one shape for all kinds. As maps, each kind reads the fields it has."""
    run = op.get_bind().exec_driver_sql
    staged = "SELECT id, stage FROM ingest.staging JOIN ingest.jobs ON id = job_id"
    for id_, stage in run(staged).all():
        data = run("SELECT data FROM ingest.staging WHERE job_id = %s", (id_,)).scalar_one()
        parsed = stage == "store"
        values = msgspec.msgpack.decode(zstandard.decompress(data) if parsed else data)
        data = msgspec.msgpack.encode(
            dict(zip(_PARSED if parsed else _FETCHED, values, strict=True))
        )
        data = zstandard.compress(data, 1) if parsed else data
        run("UPDATE ingest.staging SET data = %s WHERE job_id = %s", (data, id_))
