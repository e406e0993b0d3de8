"""The guarantees: those that hold after every step, and those that hold at the end."""

from dataclasses import dataclass, field

from tests.support import oracle
from tests.support.histories import git_facts
from worker.db.repositories import BEING_REMOVED

# Each query finds what must not exist.
_BROKEN = {
    "a complete ref above a missing commit": """
        WITH RECURSIVE below (repository, sha) AS (
            SELECT repository_id, sha FROM ingest.refs WHERE history_complete
            UNION
            SELECT repository, unnest(parents) FROM below JOIN ingest.commits USING (sha))
        SELECT repository, sha FROM below EXCEPT TABLE held""",
    "a walked commit that is neither held nor awaited": """
        SELECT repository_id, sha FROM ingest.walked EXCEPT TABLE held
        EXCEPT SELECT repository_id, unnest(shas) FROM ingest.awaited_commits""",
    "a parent of a walked commit that is not even in the frontier": """
        SELECT repository_id, unnest(parents) FROM ingest.walked JOIN ingest.commits USING (sha)
        JOIN held USING (repository_id, sha)
        EXCEPT SELECT repository_id, sha FROM ingest.walked
        EXCEPT SELECT repository_id, sha FROM ingest.frontier""",
    "a commit that is in the feed or held, but not both": """
        SELECT repository_id, commit_id::text FROM ingest.repository_commits m
        FULL JOIN ingest.feed f USING (repository_id, commit_id)
        WHERE m.commit_id IS NULL OR f.commit_id IS NULL""",
    "an entry of the feed with a blank": """
        SELECT 0, cursor::text FROM git.feed(0, NULL) WHERE repository IS NULL OR sha IS NULL""",
    "a wrong tally": """
        SELECT repository_id, commits::text FROM ingest.repository_tallies t
        WHERE commits <> (SELECT count(*) FROM held WHERE repository_id = t.repository_id)""",
    "an open job without its body": """
        SELECT repository_id, id::text FROM ingest.jobs WHERE size > 0 AND finished_at IS NULL
          AND id NOT IN (SELECT job_id FROM ingest.staging)""",
}
# A repository that is being removed loses its crawls' notes and its feed before its commits.
_EVEN_WHILE_REMOVED = ("a complete ref above a missing commit", "a wrong tally")
_STAYS = f"""
repo NOT IN (SELECT id FROM ingest.repositories WHERE strpos(url, '{BEING_REMOVED}') > 0)
"""
_ANY_BROKEN = (
    "WITH held AS (SELECT repository_id, sha FROM ingest.repository_commits"
    " JOIN ingest.commits ON id = commit_id) "
) + " UNION ALL ".join(
    f"SELECT '{name}', * FROM ({query}) q (repo) WHERE {name in _EVEN_WHILE_REMOVED} OR {_STAYS}"
    for name, query in _BROKEN.items()
)
# A commit enters the feed again for its patch, pins, files, exact times and offsets.
_COMMITS = """
SELECT sha, ingest.is_whole(commits),
       (SELECT count(*) FROM ingest.file_changes WHERE commit_id = id),
       (SELECT max(n) - (patch IS NOT DISTINCT FROM 'stored')::int
               - (sha IN (SELECT sha FROM ingest.pin_moves))::int FROM (
            SELECT count(*) AS n FROM ingest.feed WHERE commit_id = id GROUP BY repository_id) f)
FROM ingest.commits
"""
_STATES = "SELECT id, (git.job_status(id)).state FROM unnest(%s::bigint[]) id"
_HAVE_FILES = "SELECT sha FROM ingest.commits c WHERE sha = ANY (%s) AND ingest.has_files(c)"
_UNASKED = "SELECT sha FROM ingest.commits WHERE sha = ANY (%s) AND patch IS NULL"


@dataclass
class Promise:
    """What must be stored once a job is done."""

    url: str
    shas: set[str] = field(default_factory=set)
    patches: bool = False


@dataclass
class Checks:
    world: object
    promises: dict[int, Promise] = field(default_factory=dict)  # by job
    owed_patches: set[str] = field(default_factory=set)
    _files: dict[str, int] = field(default_factory=dict)
    _completed: set[str] = field(default_factory=set)

    def after_step(self):
        world = self.world
        if world.unforeseen:
            raise world.unforeseen[0]
        assert world.rows(_ANY_BROKEN) == []
        assert all("Authorization" in r.headers for r in world.private.requests), "no credentials"
        world.private.requests.clear()
        for sha, whole, files, entries in world.rows(_COMMITS):
            if not whole:
                self._completed.add(sha)
            most = 1 + bool(world.public.time_zone) + 2 * (sha in self._completed)
            assert (entries or 0) <= most, f"{sha} is doubled"
            assert not whole or self._files.setdefault(sha, files) == files, f"{sha} was partial"
        self.follow_promises()

    def follow_promises(self):
        for job, state in self.world.rows(_STATES, list(self.promises)):
            assert state is not None, f"job {job} is lost"
            if state != "pending":
                self._settle(self.promises.pop(job), done=state == "done")

    def _settle(self, promise: Promise, *, done: bool):
        if done:
            query = "SELECT sha FROM git.repository_commits WHERE repository = %s"
            assert promise.shas <= set(self.world.column(query, promise.url)), "falsely done"
        if done and promise.patches:
            self.owed_patches.update(self.world.column(_HAVE_FILES, list(promise.shas)))

    def when_idle(self):
        assert self.promises == {}
        assert self.world.column(_UNASKED, list(self.owed_patches)) == [], "patches are lost"

    def against_git(self):
        world = self.world
        for url, pusher in world.pushers.items():
            stored, tips = oracle.stored_facts(world.cluster, url), ("--branches", "--tags")
            wanted = git_facts(pusher.repo, *tips)
            assert stored.refs == wanted.refs and wanted.commits.keys() <= stored.commits.keys()
            if stored.commits:
                facts = git_facts(pusher.repo, "--no-walk", *stored.commits)
                assert (_instants(stored), stored.changes) == (_instants(facts), facts.changes)
            incomplete = "SELECT name FROM git.refs WHERE repository = %s AND NOT history_complete"
            assert world.column(incomplete, url) == []

    def after_every_repository_is_crawled(self):
        assert self.world.rows("TABLE ingest.awaited_commits") == []


def _instants(facts) -> dict:
    """Without the offsets, which one of the hosts may hide."""
    return {
        sha: (c.tree, c.parents, c.author_time, c.committer_time)
        for sha, c in facts.commits.items()
    }
