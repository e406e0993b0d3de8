"""Today's views and functions, a file for each topic, run in the order of their names.

`db migrate` makes those of schema `ingest` anew, and replaces those of schema `git` in place.
`CREATE OR REPLACE` resets a function's settings, so each function states its own. Functions in
plain SQL have none, since a setting would stop Postgres from inlining them.

Two idioms steer the planner. `LATERAL (... OFFSET 0)` makes a look-up for each row, where a join
might read a whole table. `column + 0` keeps a condition off that column's index.
"""

import hashlib
import re
from functools import cache
from pathlib import Path

from models import sites

# A function was written for its indexes, and must keep to them whatever the caller's session has
# set and however stale the statistics are.
_KEEP_TO_INDEXES = """
SET jit = off SET plan_cache_mode = force_generic_plan SET max_parallel_workers_per_gather = 0
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_indexscan = on
SET enable_hashjoin = off SET enable_mergejoin = off SET enable_nestloop = on
SET enable_material = off SET enable_memoize = off"""
_KEEP_PRIVATE = "\nREVOKE ALL ON ALL FUNCTIONS IN SCHEMA ingest FROM PUBLIC;\n"

_OTHER_SITES = "'^(www[.])?({})$|{}$'".format(
    "|".join(map(re.escape, sites.ALL)), re.escape(sites.REVIEW_SUFFIX)
)
_FORGES = "ARRAY['{}']".format("', '".join(sites.FORGES))


@cache
def script() -> str:
    """All the files, as Postgres is to run them."""
    files = sorted(Path(__file__).parent.glob("*.sql"))
    text = "\n".join(path.read_text("utf-8") for path in files)
    text = text.replace(" :keep_to_indexes", _KEEP_TO_INDEXES).replace(":other_sites", _OTHER_SITES)
    return text.replace(":forges", _FORGES) + _KEEP_PRIVATE


def checksum() -> str:
    return hashlib.sha256(script().encode()).hexdigest()


def names(schema: str) -> list[str]:
    return re.findall(rf"^CREATE OR REPLACE \w+ {schema}\.(\w+)", script(), re.MULTILINE)
