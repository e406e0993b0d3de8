"""Each question has one answer, whether by SQL, a command, HTTP or Python."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import pytest
from psycopg.rows import dict_row

RANGE = {"repo": "team/app", "old": "v1.0", "new": "v2.0"}


@dataclass
class Ways:
    """Each gives a list of records. SQL's have fewer fields, and the expected ones fewer still."""

    expected: list[dict]
    sql: str
    command: Callable
    http: Callable
    python: Callable


def commit(site):
    def with_files(record):
        return [{key: record[key] for key in record if key not in ("links", "places")}]

    sha = site["fix"]
    return Ways(
        [{"sha": sha, "tree": site.app.git("rev-parse", f"{sha}^{{tree}}")}],
        f"SELECT sha, tree, parents, subject, message FROM git.commits WHERE sha = '{sha}'",
        lambda run: with_files(json.loads(run("show", sha[:8], "--json"))),
        lambda server: [server.api(f"commits/{sha[:8]}").json],
        lambda db: [db.commit(sha[:8])],
    )


def files(site):
    sha = site["root"]
    return Ways(
        [{"path": path} for path in site.app.git("ls-tree", "-r", "--name-only", sha).split()],
        f"SELECT change, path, new_id, new_mode FROM git.file_changes WHERE sha = '{sha}' "
        "ORDER BY position",
        lambda run: json.loads(run("show", "v1.0", "--repo", "team/app", "--json"))["files"],
        lambda server: server.api("commits/v1.0", repo="team/app").json["files"],
        lambda db: db.commit("v1.0", "team/app").files,
    )


def log(site):
    reverts = {site["risky"]: site["revert"]}
    shas = site.app.git("rev-list", "v1.0..v2.0").split()
    options = "v1.0..v2.0", "--repo", "team/app", "--format", "json"
    return Ways(
        [{"sha": sha, "reverted_by": reverts.get(sha)} for sha in shas],
        "SELECT * FROM git.log('team/app', 'v1.0', 'v2.0')",
        lambda run: json.loads(run("log", *options))["entries"],
        lambda server: server.items("log", **RANGE, limit=2),
        lambda db: db.log(*RANGE.values()),
    )


def rolled(site):
    own = site.app.git("rev-list", "v1.0..v2.0").split()
    brought = site.lib.git("rev-list", f"{site['lib-old']}..{site['lib-new']}").split()
    options = "v1.0..v2.0", "--repo", "team/app", "--deps", "--format", "json"
    return Ways(
        [
            {"sha": sha, "rolled_by": site["roll"] if sha in brought else None}
            for sha in own + brought
        ],
        "SELECT * FROM git.log('team/app', 'v1.0', 'v2.0', deps => true)",
        lambda run: json.loads(run("log", *options))["entries"],
        lambda server: server.items("log", **RANGE, deps="true", limit=3),
        lambda db: db.log(*RANGE.values(), deps=True),
    )


def contains(site):
    fix, pick = site["fix"], site["pick"]
    deciding = {"heads/main": fix, "heads/release-1": pick, "tags/v1.0": None}
    deciding |= {"tags/v1.1": pick, "tags/v2.0": fix}
    return Ways(
        [
            {"ref": f"refs/{ref}", "status": "has" if sha else "lacks", "sha": sha}
            for ref, sha in deciding.items()
        ],
        f"SELECT * FROM git.contains('team/app', '{fix}')",
        lambda run: json.loads(run("contains", fix, "--json", "--offline"))["changes"][0]["refs"],
        lambda server: server.items("contains", repo="team/app", revision=fix, limit=2),
        lambda db: db.contains("team/app", fix),
    )


def search(site):
    return Ways(
        [{"sha": sha} for sha in site.app.git("rev-list", "--all", "--grep=socket").split()],
        "SELECT sha, subject, author_name FROM git.search('socket', 'team/app')",
        lambda run: json.loads(run("search", "socket", "--repo", "team/app", "--json")),
        lambda server: server.items("search", q="socket", repo="team/app", limit=1),
        lambda db: db.search("socket", "team/app"),
    )


def feed(site):
    options = "--after", 0, "--repo", "team/lib", "--commits"
    return Ways(
        [{"repository": site.lib_url}] * len(site.lib.cases),
        f"SELECT * FROM git.feed(0, NULL) WHERE repository = '{site.lib_url}'",
        lambda run: [json.loads(line) for line in run("feed", *options).splitlines()],
        lambda server: server.api("feed", repo="team/lib", commits="true").json["items"],
        lambda db: db.feed(repository="team/lib", commits=True),
    )


def narrowed(records, model):
    return [{key: record[key] for key in model[0]} for record in records]


def by_sql(site, query):
    with site.cluster.connect() as connection:
        return connection.cursor(row_factory=dict_row).execute(query).fetchall()


@pytest.mark.parametrize("question", [commit, files, log, rolled, contains, search, feed])
def test_every_way_in_gives_the_same_answer(site, db, question):
    ways = question(site)
    rows, answer = by_sql(site, ways.sql), ways.http(site.server)
    assert narrowed(rows, ways.expected) == ways.expected
    assert narrowed(answer, rows) == rows
    assert ways.command(lambda *arguments: site.cluster.run(*arguments).stdout) == answer
    assert msgspec.to_builtins(list(ways.python(db))) == answer


def test_a_job_has_one_state_by_every_way_that_has_jobs(site, db):
    (job,) = db.wait(db.enqueue(f"{site.url}/+/{site['fix']}"))
    expected = {"id": job.id, "state": "done", "error": None}
    assert msgspec.to_builtins(job) == site.server.api(f"jobs/{job.id}").json
    assert msgspec.to_builtins(job) == expected | {"follow_ups": []}
    assert by_sql(site, f"SELECT {job.id} AS id, * FROM git.job_status({job.id})") == [expected]


def test_the_repositories_are_the_same_by_every_way_that_lists_them(site):
    def steady(records):
        return [record | {"estimated_bytes": None} for record in records]

    answer = site.server.items("repositories", limit=1)
    rows = by_sql(site, 'SELECT url, name FROM git.repositories ORDER BY url COLLATE "C"')
    assert steady(site.cluster.json("repo", "list", "--json")) == steady(answer)
    assert narrowed(answer, rows) == rows
