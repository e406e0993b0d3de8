"""What an upgrade does to the pins that schema 0004 holds."""

import json
from contextlib import closing

from worker.db import schema
from worker.db.connection import Database

SOUND, MISJUDGED, CHILD, LATER = (digit * 40 for digit in "1234")
TOO_LARGE = {"problems": {"DEPS": "DEPS is larger than the limit of 4 MiB"}}
REPOSITORY = "INSERT INTO ingest.repositories (url, host, name) VALUES ('https://h/a', 'h', 'a')"
COMMIT = """
INSERT INTO ingest.commits (sha, tree, parents, files_known, times_exact, subject, message)
VALUES (%(sha)s, %(sha)s, %(parents)s, true, true, '', '');
INSERT INTO ingest.pin_sets VALUES (1, %(digest)s, '{"entries": {}, "whole": true}', %(set)s);
INSERT INTO ingest.commit_pins VALUES (1, %(sha)s, %(digest)s, true, true);
INSERT INTO ingest.pin_moves VALUES (1, %(sha)s, 1, 'a', 'a', 'u', NULL, %(sha)s, 'gitlink')
"""
FILE = """INSERT INTO ingest.pin_files VALUES ('5', 'DEPS', '{"problem": "is larger than"}')"""


def test_what_rests_on_a_verdict_that_may_be_false_is_cleared(empty):
    with closing(Database(empty.settings)) as database:
        with database.transaction() as tx:
            schema.migrate_tables(tx, "0004")
            tx.run(REPOSITORY)
            tx.run(FILE)
            parents = []
            for sha in (SOUND, MISJUDGED, CHILD, LATER):
                content = json.dumps(TOO_LARGE if sha == MISJUDGED else {})
                for statement in COMMIT.split(";"):
                    tx.run(statement, sha=sha, parents=parents, digest=sha.encode(), set=content)
                parents = [sha]
        schema.migrate(database)
    assert empty.rows("TABLE ingest.pin_files") == []
    assert empty.rows(
        "SELECT sha, compared_by IS NOT NULL, opened FROM ingest.commit_pins ORDER BY 1"
    ) == [
        (SOUND, True, False),
        (CHILD, False, False),
        (LATER, True, False),
    ]
    assert empty.column("SELECT sha FROM git.dependency_changes ORDER BY 1") == [SOUND, LATER]
    assert empty.value("SELECT count(*) FROM ingest.pin_sets") == 3
