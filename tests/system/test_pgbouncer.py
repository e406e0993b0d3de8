"""Everything runs through PgBouncer in transaction mode, and its other clients see no trace."""

import asyncio
import json
from contextlib import ExitStack, closing

import psycopg
import pytest

from tests.support import oracle
from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository
from tests.support.pgbouncer import behind_pgbouncer
from tests.web.client import Server
from worker.db import search_index
from worker.db.connection import Database
from worker.errors import UsageError
from worker.runtime.backup import back_up, restore
from worker.web import routes
from worker.web.readers import Readers

SESSIONS = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()
"""
STATE = """
SELECT name || '=' || setting FROM pg_settings
UNION ALL SELECT 'prepared ' || statement FROM pg_prepared_statements
UNION ALL SELECT 'cursor ' || name FROM pg_cursors WHERE name <> ''
UNION ALL SELECT 'listen ' || pg_listening_channels()
UNION ALL SELECT 'table ' || relname FROM pg_class WHERE relnamespace = pg_my_temp_schema()
UNION ALL SELECT 'lock ' || objid FROM pg_locks
WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""


def traces(cluster, pooler) -> set[str]:
    """How the pool's sessions differ from a new one. Each open transaction is lent another."""
    with ExitStack() as stack:
        found = set()
        for _ in range(cluster.value(SESSIONS)):
            neighbour = stack.enter_context(psycopg.connect(pooler.url))
            found.update(state for (state,) in neighbour.execute(STATE))
    loaded_later = ("plpgsql.",)
    return {
        state for state in found - set(cluster.column(STATE)) if not state.startswith(loaded_later)
    }


@pytest.fixture
def empty(postgres):
    with postgres.cluster("template0") as made:
        yield made


def test_the_whole_product_works_and_leaves_nothing_behind(empty, host, repo, connect):
    cluster, shas = empty, repo.commits(30)
    url = host.add("repo", GitRepository(repo))
    with behind_pgbouncer(cluster) as pooler:
        cluster.run("db", "migrate")
        cluster.set(IN_FLIGHT=1, PAGE_SIZE=3)  # psycopg prepares a statement that it repeats
        cluster.set(ALLOWED_HOSTS=host.origin)
        server = Server(cluster, "up")
        follower = cluster.start("feed", "--consumer", "reader", "--follow")
        cluster.run("enqueue", url)
        cluster.wait_until_idle()
        shas.append(repo.commit())
        assert server.post("/enqueue", {"targets": [f"{url}/+/{shas[-1]}"]}).status == 202
        eventually(lambda: shas[-1] in follower.output())
        assert oracle.held(cluster, url) == set(shas)
        assert server.get("/healthz").status == server.get("/").status == 200
        assert server.api(f"commits/{shas[0]}").json["sha"] == shas[0]
        with connect(cluster) as db:
            assert [entry.sha for entry in db.log(url, shas[0], shas[-2])] == shas[-2:0:-1]
        server.process.stop()
        assert "outage" not in server.process.log()
        assert traces(cluster, pooler) == set()


def test_health_does_not_wait_for_pgbouncer_to_give_up(cluster, monkeypatch):
    monkeypatch.setattr(routes, "_PROBE_SECONDS", 0.2)
    with (
        behind_pgbouncer(cluster, default_pool_size=1) as pooler,
        psycopg.connect(pooler.url) as hog,
    ):
        hog.execute("SELECT")

        async def ask():
            watching = routes._Health(cluster.settings, Readers(cluster.settings, bool), None)
            answer = await watching.healthz(None)
            hog.rollback()
            return json.loads(answer.body)

        assert asyncio.run(ask())["postgres"] == "down"


def test_the_check_sees_each_kind_of_trace(cluster):
    with behind_pgbouncer(cluster) as pooler:
        with psycopg.connect(pooler.url) as careless:
            careless.execute(
                "SET synchronous_commit = off; PREPARE p AS SELECT; LISTEN l;"
                "CREATE TEMP TABLE t ();"
                "DECLARE c CURSOR WITH HOLD FOR SELECT; SELECT pg_advisory_lock(7)"
            )
        kinds = {state.split()[0] for state in traces(cluster, pooler)}
    assert kinds == {"synchronous_commit=off", "prepared", "listen", "table", "cursor", "lock"}


def test_what_needs_a_session_of_its_own_says_so_and_a_plain_backup_works(cluster, tmp_path):
    cluster.rows("CREATE TABLE public.mine ()")
    file = tmp_path / "backup"
    with behind_pgbouncer(cluster) as pooler, closing(Database(cluster.settings)) as database:
        with pytest.raises(UsageError, match=r"public.mine, through a .* --skip-other-schemas"):
            back_up(database, pooler.url, file, other_schemas=True)
        back_up(database, pooler.url, file, other_schemas=False)
        with pytest.raises(UsageError, match="restore through a"), file.open("rb") as backup:
            restore(database, backup)
        with pytest.raises(UsageError, match="search index through a connection pooler"):
            search_index.build(database)
        assert traces(cluster, pooler) == set()
