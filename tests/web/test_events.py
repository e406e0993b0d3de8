"""What each event leaves in the ledger."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.cluster import eventually
from tests.web.client import ZERO, batch_ref_updated, change_merged, queued, ref_updated, watch

APP = "https://git.example/team/app"
DROPPED = {"type": "dropped-output"}


@pytest.mark.parametrize(
    "event",
    [
        ref_updated("team/app"),
        ref_updated("team/app", "main"),
        ref_updated("team/app", "refs/tags/v1"),
        ref_updated("team/app", new=ZERO, old="1" * 40),
        batch_ref_updated("team/app", "refs/changes/07/7/meta", "refs/heads/main"),
        change_merged("team/app"),
    ],
    ids=["push", "short name", "tag", "deletion", "batch", "merge"],
)
def test_a_push_queues_a_crawl_of_the_watched_repository(server, event):
    for url in (APP, "https://git.example/app", "https://git.example/other/team/app"):
        watch(server.cluster, url)
    answer = server.event(event)
    assert answer.status == 202
    assert queued(server.cluster) == [("crawl", APP)]
    assert answer.json["jobs"] == server.cluster.column("SELECT id FROM ingest.jobs")


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (ref_updated("team/app", "refs/changes/07/7/1"), "refs/changes/"),
        (batch_ref_updated("team/app", "refs/changes/07/7/meta"), "refs/changes/"),
        ({"type": "comment-added", "change": {"project": "team/app"}}, "type"),
        (ref_updated("team/app", "refs/meta/config"), "covers none of these refs"),
        (ref_updated("app"), "No watch covers"),
        (ref_updated("team/app\0"), "No watch covers"),
    ],
)
def test_an_event_that_moves_nothing_watched_is_acknowledged_and_ignored(server, event, reason):
    watch(server.cluster, APP)
    answer = server.event(event)
    assert (answer.status, answer.json["jobs"], queued(server.cluster)) == (202, [], [])
    assert reason in answer.json["ignored"]


@pytest.mark.parametrize(
    ("url", "project"),
    [
        ("https://git.example/r/plugins/gitiles/team/app", "team/app"),
        ("https://git.example/c++/caf%C3%A9%20menu", "c++/café menu"),
    ],
)
def test_a_project_is_matched_by_the_name_that_gerrit_gives_it(server, url, project):
    watch(server.cluster, url)
    server.event(ref_updated(project))
    assert queued(server.cluster) == [("crawl", url)]


def test_a_name_in_latin_1_elsewhere_in_the_event_does_not_lose_it(server):
    watch(server.cluster, APP)
    event = ref_updated("team/app") | {"submitter": {"name": "Zoë"}}
    server.event(json.dumps(event, ensure_ascii=False).encode("latin-1"))
    assert queued(server.cluster) == [("crawl", APP)]


def test_a_name_on_two_hosts_needs_the_host(server):
    watch(server.cluster, APP)
    other = watch(server.cluster, "https://mirror.example:8443/team/app")
    answer = server.event(ref_updated("team/app"))
    assert (answer.status, queued(server.cluster)) == (409, [])
    assert "git.example, mirror.example:8443. Add ?host=" in answer.json["error"]
    assert server.event(ref_updated("team/app"), "?host=mirror.example:8443").status == 202
    assert queued(server.cluster) == [("crawl", other)]


def test_a_watch_of_all_repositories_covers_the_projects_below_it(server):
    watch(server.cluster, "https://git.example/team", all_repos=True)
    assert server.event(ref_updated("teammate/app")).json["jobs"] == []
    assert server.event(ref_updated("team/../secret")).status == 400
    server.event(ref_updated("team/app"))
    assert queued(server.cluster) == [("crawl", APP)]


def test_a_whole_host_does_not_make_a_name_on_another_host_ambiguous(server):
    watch(server.cluster, "https://mirror.example", all_repos=True)
    watch(server.cluster, APP)
    server.event(ref_updated("team/app"))
    assert queued(server.cluster) == [("crawl", APP)]


def test_the_crawl_has_the_options_of_its_watch(server):
    options = {"refs": ["refs/branch-heads/*"], "since": 1_700_000_000}
    watch(server.cluster, APP, **options)
    assert server.event(ref_updated("team/app")).json["jobs"] == []
    server.event(ref_updated("team/app", "refs/branch-heads/6099"))
    assert server.cluster.column("SELECT options FROM ingest.jobs") == [options]


def test_a_crawl_of_pushed_refs_gathers_names_and_does_not_stand_in_for_a_whole_one(server):
    watch(server.cluster, APP)
    for ref in ("refs/tags/v1", "refs/heads/main", "refs/tags/v1"):
        server.event(ref_updated("team/app", ref))
    server.event(DROPPED)
    server.event(ref_updated("team/app", "refs/tags/v2"))
    pushed = server.cluster.column("SELECT progress -> 'pushed' FROM ingest.jobs ORDER BY id")
    assert pushed == [["refs/heads/main", "refs/tags/v1"], []]


def test_dropped_output_checks_every_watch_once_however_often_it_comes(server):
    watch(server.cluster, APP)
    watch(server.cluster, "https://mirror.example", all_repos=True)
    server.event(DROPPED, "?host=git.example")
    assert queued(server.cluster) == [("crawl", APP)]
    assert server.event(DROPPED).json == server.event(DROPPED).json
    assert queued(server.cluster) == [("crawl", APP), ("index", "https://mirror.example")]


def test_a_burst_is_one_crawl_that_holds_back_but_a_single_merge_does_not(server):
    watch(server.cluster, APP)
    name, state = "team/app", "SELECT state FROM ingest.jobs"
    for event in (ref_updated(name), batch_ref_updated(name, "main"), change_merged(name)):
        server.event(event)
    assert server.cluster.column(state) == ["queued"]
    server.cluster.rows("UPDATE ingest.jobs SET created_at = now() + interval '1 hour'")
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(server.event, [ref_updated(name)] * 200))
    assert len({(answer.status, answer.text) for answer in answers}) == 1
    assert server.cluster.column(state) == ["delayed"]


@pytest.mark.parametrize(("walked", "state"), [("", "delayed"), (', "walked": true', "queued")])
def test_a_crawl_holds_back_after_many_events_only_if_they_brought_nothing(server, walked, state):
    watch(server.cluster, APP)
    server.event(ref_updated("team/app"))
    server.cluster.rows(
        "UPDATE ingest.jobs SET state = 'done', finished_at = now() + '1 hour', progress = %s",
        f'{{"hints": 50{walked}}}',
    )
    server.event(ref_updated("team/app"))
    assert server.cluster.column("SELECT state FROM ingest.jobs ORDER BY id") == ["done", state]


def test_a_flood_that_never_pauses_cannot_hold_a_crawl_for_ever(server):
    watch(server.cluster, APP)
    server.event(ref_updated("team/app"))
    server.cluster.rows(
        "UPDATE ingest.jobs SET created_at = now() - interval '30s', progress = %s",
        '{"hints": 100000}',
    )
    server.event(ref_updated("team/app"))
    assert server.cluster.column("SELECT state FROM ingest.jobs") == ["queued"]


def test_an_event_is_not_acknowledged_until_its_job_is_committed(server):
    cluster = server.cluster
    watch(cluster, APP)
    blocked = (
        "SELECT pid FROM pg_stat_activity "
        "WHERE wait_event_type = 'Lock' AND datname = current_database()"
    )
    with ThreadPoolExecutor() as pool, cluster.connect(autocommit=False) as holder:
        holder.execute("LOCK ingest.jobs IN SHARE MODE")
        pending = pool.submit(server.event, ref_updated("team/app"))
        cluster.rows("SELECT pg_terminate_backend(%s)", eventually(lambda: cluster.value(blocked)))
        assert pending.result().status == 503
    assert queued(cluster) == []
    assert server.event(ref_updated("team/app")).status == 202
    assert queued(cluster) == [("crawl", APP)]
