"""Makes two stored repositories one, with no new entry in the feed."""

from enum import Enum, auto

from sqlalchemy import Table

from models import Base
from worker.db import feed, removal
from worker.db.connection import Transaction


class Rule(Enum):
    UNITE = auto()  # the rows of both; where both have a key, those of the one that stays
    ONE_SIDE = auto()  # the rows of the one that stays; only if it has none, the other's
    DROP = auto()  # those of the one that goes are worked out again, or not needed
    APART = auto()  # by a step of its own


# Every table with a `repository_id`. A test holds this to the models.
RULES = {
    "awaited_commits": Rule.UNITE,
    "commit_pins": Rule.UNITE,
    "contents": Rule.UNITE,
    "crawl_states": Rule.ONE_SIDE,
    "dependency_problems": Rule.DROP,
    "dependency_urls": Rule.UNITE,
    "feed": Rule.APART,
    "feed_consumers": Rule.DROP,
    "frontier": Rule.UNITE,
    "jobs": Rule.APART,
    "mailmap_entries": Rule.ONE_SIDE,
    "mailmaps": Rule.ONE_SIDE,
    "mainline": Rule.ONE_SIDE,
    "names": Rule.UNITE,
    "patch_plans": Rule.DROP,
    "peeled": Rule.UNITE,
    "pending_refs": Rule.DROP,
    "pin_files": Rule.UNITE,
    "pin_moves": Rule.UNITE,
    "pin_readers": Rule.UNITE,
    "pin_sets": Rule.UNITE,
    "pin_trees": Rule.UNITE,
    "pinned_revisions": Rule.UNITE,
    "planned_commits": Rule.DROP,
    "ranges": Rule.UNITE,
    "ref_updates": Rule.UNITE,
    "refs": Rule.UNITE,
    "repository_commits": Rule.UNITE,
    "repository_tallies": Rule.APART,
    "sharing": Rule.DROP,
    "shortcuts": Rule.DROP,
    "verdicts": Rule.UNITE,
    "walked": Rule.UNITE,
    "zone_witnesses": Rule.DROP,
}

_MOVE = "UPDATE {} o SET repository_id = %(new)s WHERE repository_id = %(old)s"
_UNLESS = " AND NOT EXISTS (SELECT FROM {} n WHERE n.repository_id = %(new)s{})"

# What one had yet to walk, the other may have walked.
_TRIM_FRONTIER = """
DELETE FROM ingest.frontier f WHERE repository_id = %(new)s
  AND EXISTS (SELECT FROM ingest.walked WHERE repository_id = %(new)s AND sha = f.sha)
"""
_KEEP_FACTS = """
UPDATE ingest.repositories n SET default_branch = coalesce(n.default_branch, o.default_branch)
FROM ingest.repositories o WHERE n.id = %(new)s AND o.id = %(old)s
"""
# A reader has seen the other's entry for the same commit, or has yet to.
_DROP_DOUBLE_ENTRIES = """
DELETE FROM ingest.feed f WHERE repository_id = %(old)s AND EXISTS (
    SELECT FROM ingest.repository_commits WHERE repository_id = %(new)s AND commit_id = f.commit_id)
"""
# A reader of one repository's entries has passed the other's by.
_RESTART_CONSUMERS = "DELETE FROM ingest.feed_consumers WHERE repository_id = %(new)s"
_MOVE_ENTRIES = _MOVE.format("ingest.feed") + " AND cursor > %(after)s"
_TALLY = """
INSERT INTO ingest.repository_tallies (repository_id, commits)
SELECT %(new)s, %(commits)s WHERE %(commits)s > 0
ON CONFLICT (repository_id) DO UPDATE SET commits = excluded.commits
"""
_COMMITS = "SELECT count(*) FROM ingest.repository_commits WHERE repository_id = %(new)s"


def merge(tx: Transaction, old: int, new: int) -> None:
    """The caller has locked both repositories and their jobs. Call it last: it locks the feed."""
    tx.run(_DROP_DOUBLE_ENTRIES, old=old, new=new)
    for table in Base.metadata.sorted_tables:
        if "repository_id" in table.columns:
            _move(tx, table, old, new)
    tx.run("DELETE FROM ingest.repository_commits WHERE repository_id = %(old)s", old=old)
    tx.run(_TRIM_FRONTIER, new=new)
    tx.run(_RESTART_CONSUMERS, new=new)
    tx.run(_KEEP_FACTS, old=old, new=new)
    commits, seen = tx.value(_COMMITS, new=new), tx.value("SELECT cursor FROM ingest.feed_counter")
    tx.run(_MOVE_ENTRIES, old=old, new=new, after=0)
    removal.delete_repository(tx, old)
    feed.lock(tx)
    tx.run(_MOVE_ENTRIES, old=old, new=new, after=seen)
    tx.run(_TALLY, new=new, commits=commits)


def _move(tx: Transaction, table: Table, old: int, new: int) -> None:
    rule, key = RULES.get(table.name, Rule.UNITE), [column.name for column in table.primary_key]
    statement = _MOVE.format(table.fullname)
    if rule is Rule.ONE_SIDE:
        statement += _UNLESS.format(table.fullname, "")
    elif rule is not Rule.UNITE:
        return
    elif "repository_id" in key:
        same = "".join(f' AND n."{name}" = o."{name}"' for name in key if name != "repository_id")
        statement += _UNLESS.format(table.fullname, same)
    tx.run(statement, old=old, new=new)
