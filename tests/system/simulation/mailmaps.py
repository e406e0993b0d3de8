"""Mailmaps in the simulation: pushes that change them, the user's imports, and a check."""

from tests.system.simulation.actions import action, pick_repository
from worker.control import people
from worker.formats import mailmap

_STORED = """
SELECT tip, ARRAY(SELECT name FROM ingest.mailmap_entries WHERE repository_id = r.id), problem,
       (SELECT sha FROM ingest.refs WHERE repository_id = r.id AND name = r.default_branch)
FROM ingest.repositories r LEFT JOIN ingest.mailmaps ON repository_id = r.id WHERE url = %s
"""


def _line(world) -> str:
    return f"Name{world.chance.randrange(3)} <wren@example.org>"


@action(2)
def push_a_mailmap(run):
    _, pusher = pick_repository(run.world)
    branch = pusher.branch()
    files = {".mailmap": run.world.chance.choice([None, _line(run.world), _line(run.world)])}
    pusher.made.append(pusher.repo.commit(None, files, branch=branch))
    pusher.refs.add(branch)


@action(0.3)
def import_a_mailmap(run):
    with run.world.database.transaction() as tx:
        people.use_mailmap(tx, mailmap.read([_line(run.world)]))


def check_against_git(world):
    """After a last crawl. One that the host refused is excused, since it says so."""
    for url, pusher in world.pushers.items():
        for tip, names, problem, default_tip in world.rows(_STORED, url):
            if default_tip and not problem:
                present = pusher.repo.git("ls-tree", default_tip, ".mailmap")
                text = present and pusher.repo.git("show", f"{default_tip}:.mailmap")
                assert (tip, names) == (default_tip, text.split()[:1]), "a stale mailmap"
