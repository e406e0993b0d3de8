"""What the upgrade from schema 0004 makes of old verdicts, states and fields."""

import lzma
import subprocess

from tests.system.migrations.releases import RELEASED
from worker.runtime.embedded import programs

AS_LEFT = """
UPDATE ingest.commits SET patch = 'refused', patch_due_at = 'infinity';
UPDATE ingest.jobs SET progress = '{"too_large": true}' WHERE kind = 'patch';
UPDATE ingest.mailmaps SET tip = repeat('1', 40), problem = 'redirected more than 5 times';
INSERT INTO ingest.jobs (kind, repository_id, host, revision, priority, state, finished_at, error)
SELECT 'old', 0, '', '', 0, 'replaced', now(), unnest('{Cancelled by a test.,Forgotten.}'::text[]);
UPDATE ingest.jobs SET progress = '{"doubts": {"a": null}, "level": {"thorough": true}}'
WHERE kind = 'old';
"""


def test_verdicts_that_may_be_false_are_cleared_and_names_are_todays(empty):
    command = [programs() / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", empty.database_url]
    dump = lzma.decompress((RELEASED / "0004.half-done.sql.xz").read_bytes())
    subprocess.run(command, input=dump + AS_LEFT.encode(), stdout=subprocess.DEVNULL, check=True)
    empty.run("db", "migrate")
    assert empty.column("SELECT DISTINCT patch_due_at FROM ingest.commits") == [None]
    assert empty.column("SELECT DISTINCT progress FROM ingest.jobs WHERE kind = 'patch'") == [{}]
    assert empty.column("SELECT DISTINCT tip FROM ingest.mailmaps") == [None]
    progress = {"to_confirm": {"a": None}, "level": {"all_pins": True}}
    old = empty.rows("SELECT state, progress FROM ingest.jobs WHERE kind = 'old' ORDER BY id")
    assert old == [("cancelled", progress), ("replaced", progress)]
