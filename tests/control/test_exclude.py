from tests.support.cluster import eventually
from tests.support.gitiles import Generated
from worker.control import events
from worker.db import repositories
from worker.query.health import repositories as health


def test_excluded_names_are_left_out_of_a_watch_and_of_its_events(pipeline, database, host):
    names = ("team/app", "team/huge", "team/third_party/zlib")
    app, *_ = (host.add(name, Generated(1, seed=seed)) for seed, name in enumerate(names))
    excluded = ("--exclude", "team/huge", "--exclude", "third_party/")
    pipeline.run("watch", "add", f"{host.url}/team", "--all-repos", *excluded, "--every", "1h")
    eventually(lambda: pipeline.value("SELECT last_crawled_at FROM git.repositories"))
    with database.transaction() as tx:
        pushes = ([events.Push(name, frozenset({"refs/heads/main"}))] for name in names)
        outcomes = [events.announce(tx, each, None)[0] for each in pushes]
    assert [isinstance(outcome, events.Ignored) for outcome in outcomes] == [False, True, True]
    pipeline.wait_until_idle()
    assert pipeline.column("SELECT url FROM git.repositories") == [app]

    with database.transaction() as tx:
        repositories.ensure(tx, [f"{host.url}/team/{name}" for name in ("huge", "new")])
        found = health.read(tx, tx.value("SELECT now()")).repositories
    assert [each.name for each in found if each.under_host_watch] == ["team/app", "team/new"]
    assert "but team/huge, third_party/*" in pipeline.run("watch", "list").stdout
    refusal = pipeline.run("watch", "remove", app, status=2).stderr
    assert "not watched" not in refusal and "--exclude team/app" in refusal


def test_exclude_without_all_repos_is_refused(cluster, host):
    result = cluster.run("enqueue", f"{host.url}/repo", "--exclude", "x", status=2)
    assert "--all-repos" in result.stderr and cluster.rows("TABLE ingest.jobs") == []
