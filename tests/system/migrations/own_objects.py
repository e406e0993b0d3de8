"""People's own views on schema git, each beside a table of the rows that it gave when made."""

from tests.support.cluster import Cluster

_VIEWS = "SELECT viewname FROM pg_views WHERE schemaname = 'git'"
_FUNCTIONS = "SELECT proname FROM pg_proc WHERE pronamespace = 'git'::regnamespace"
_OWN = "SELECT viewname FROM pg_views WHERE schemaname = 'own'"
_TIP = "SELECT repository AS url, sha FROM git.refs WHERE name = 'refs/heads/main' LIMIT 1"

# Each function of schema git needs its arguments here, or sealing fails.
_ARGUMENTS = {
    "bug_key": "'crbug.com/1'",
    "bug_mentions": "'1'",
    "carried": None,  # it raises until the pins are stored
    "commits_between": "url, tip.sha || '~1', tip.sha",
    "commits_of": "url, tip.sha",
    "contains": "url, tip.sha",
    "enqueue": None,  # it writes
    "feed": "0, 10000",
    "file_history": "url, (SELECT min(path) FROM git.file_changes), tip.sha",
    "fix_status": "url, tip.sha",
    "is_ancestor": "tip.sha, tip.sha",
    "job_status": "1",
    "log": "url, tip.sha || '~1', tip.sha",
    "pins": None,  # it raises until the pins are stored
    "refs_containing": "url, tip.sha",
    "resolve": "url, 'main'",
    "search": "'commit'",
    "story": "url, tip.sha",
}


def create(cluster: Cluster) -> None:
    """On every view and function that the database has. It needs a crawled branch `main`."""
    queries = {view: f"SELECT * FROM git.{view}" for view in cluster.column(_VIEWS)}
    for name in cluster.column(_FUNCTIONS):
        if arguments := _ARGUMENTS[name]:
            queries[name] = f"SELECT f.* FROM ({_TIP}) tip, git.{name}({arguments}) f"
    cluster.rows("CREATE SCHEMA own")
    for name, query in queries.items():
        cluster.rows(f"CREATE VIEW own.{name} AS {query}")
        cluster.rows(f"CREATE TABLE own.then_{name} AS TABLE own.{name}")
    cluster.rows("CREATE MATERIALIZED VIEW own.subjects AS SELECT subject FROM own.commits")


def check(cluster: Cluster) -> None:
    names = cluster.column(_OWN)
    assert {"commits", "commit_parents", "commits_between", "feed"} <= set(names)
    for name in names:
        now, then = (
            sorted(cluster.column(f"SELECT r::text FROM own.{prefix}{name} r"))
            for prefix in ("", "then_")
        )
        assert now == then, f"own.{name} changed"
    assert cluster.value("SELECT count(*) FROM own.subjects") > 0
