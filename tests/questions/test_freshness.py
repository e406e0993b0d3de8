"""What a question asks its host, and what it says when the host does not answer."""

import json
from datetime import UTC, datetime

import pytest

import worker
from tests.support.cluster import eventually
from tests.support.gitiles.faults import Reset, Status
from tests.web.client import READ_TOKEN


@pytest.fixture
def tagged(project):
    made = project()
    made.repo.tag("v1", made.commit(), "Annotated")
    made.repo.tag("v2", made.commit())
    made.commit()
    return made


@pytest.fixture
def failing(site):
    def fail(made, fault, times=None):
        site.host.inject(fault, when=lambda request: f"/{made.name}/" in request.path, times=times)

    yield fail
    site.host.clear_faults()


@pytest.mark.parametrize("stored_by", ["", "/+log/v1..v2", None])
def test_a_branch_costs_one_request_and_a_tag_or_an_id_none(site, tagged, requests_of, stored_by):
    if stored_by is not None:
        site.cluster.ingest(tagged.url + stored_by)
        assert requests_of("log", tagged.span("v1", "v2")) == 0
    requests_of("log", tagged.span("v1", "v2")), requests_of("log", tagged.span("v1", "main"))
    assert requests_of("log", tagged.span("v1", "v2")) == 0
    assert requests_of("log", tagged.span("v1", tagged.repo.tip())) == 0
    assert requests_of("show", f"{tagged.url}/+/refs/tags/v2") == 0
    assert requests_of("log", tagged.span("v1", "main")) == 1
    assert requests_of("show", f"{tagged.url}/+/refs/heads/main") == 1
    assert requests_of("log", tagged.span("v1", "main"), "--offline") == 0


@pytest.mark.parametrize(
    ("revision", "crawled"),
    [("main", True), ("HEAD", True), ("main~1", False), ("refs/heads/main", False)],
)
def test_a_push_and_a_force_push_reach_the_command_and_then_sql(site, tagged, crawled, revision):
    if crawled:
        site.cluster.ingest(tagged.url)
    between = "SELECT sha FROM git.commits_between(%s, 'v1', %s)"
    for parents in (None, [tagged.repo.tip("refs/tags/v2")]):
        site.cluster.ingest(tagged.span("v1", revision))
        tagged.commit(parents=parents), tagged.commit()
        began = datetime.now(UTC)
        found = site.cluster.json("log", tagged.span("v1", revision), "--json")
        expected = tagged.between("v1", revision)
        assert [entry["sha"] for entry in found["entries"]] == expected
        assert datetime.fromisoformat(found["as_of"]) >= began
        assert site.cluster.column(between, tagged.url, revision) == expected


def test_an_unreachable_host_gives_the_stored_answer_with_its_age(site, db, tagged, failing):
    site.cluster.ingest(tagged.url)
    stored, as_of = tagged.repo.tip(), db.commit("main", tagged.name).as_of
    tagged.commit()
    failing(tagged, Reset())
    for command in ("show", "contains"):
        result = site.cluster.run(command, "main", "--repo", tagged.name, "--json", status=1)
        assert (json.loads(result.stdout)["sha"], json.loads(result.stdout)["as_of"]) == (
            stored,
            as_of,
        )
        assert f"as of {as_of[:19].replace('T', ' ')} UTC, " in result.stderr
        assert " s ago.\nError: " in result.stderr
    with pytest.raises(worker.FetchError):
        db.commit("main", tagged.name, fetch=True)
    site.host.clear_faults()
    site.cluster.ingest(tagged.url)  # which mends the crawl's failure


def test_a_deleted_branch_is_not_confirmed(site, tagged):
    tagged.repo.branch("topic", tagged.repo.tip())
    site.cluster.ingest(tagged.url)
    tagged.repo.delete("topic")
    result = site.cluster.run("show", "topic", "--repo", tagged.name, status=1)
    assert "Error: No such commit" in result.stderr


def test_a_retry_that_ends_well_prints_nothing(site, tagged, failing):
    failing(tagged, Status(502), times=2)
    assert site.cluster.run("show", f"{tagged.url}/+/main").stderr == ""


@pytest.mark.parametrize("typo", ["{url}/+/" + "f" * 40, "{url}x/+/main", "{url}/+/mian"])
def test_a_typo_is_no_such_commit_and_leaves_nothing_behind(site, surfaces, tagged, typo):
    url, _, revision = typo.format(url=tagged.url).partition("/+/")
    before = site.cluster.json("repo", "list", "--json"), site.cluster.failures()
    for command in ("show", "contains"):
        result = site.cluster.run(command, revision, "--repo", url, status=1)
        assert result.stderr.startswith("Error: No such commit")
    address = f"/commit/-?repo={url}&revision={revision}"
    address += f"&job={surfaces.press(address)}"
    eventually(lambda: "<h1>No such commit</h1>" in site.server.get(address).text)
    after = site.cluster.json("repo", "list", "--json"), site.cluster.failures()
    assert ([r["url"] for r in after[0]], after[1]) == ([r["url"] for r in before[0]], before[1])


def test_the_api_lists_what_is_missing_and_fetches_only_for_its_own_token(site, tagged):
    asked = f"/api/v1/log?repo={tagged.url}&old=v1&new=main"
    answer = site.server.get(asked)
    assert (answer.status, answer.json["missing"]) == (
        404,
        [f"{tagged.url}/+/v1", f"{tagged.url}/+/main"],
    )
    reader = {"Authorization": f"Bearer {READ_TOKEN}"}
    assert site.server.get(f"{asked}&fetch=1", reader).status == 403
    elsewhere = "repo=http://127.0.0.1:1/other&old=v1&new=main"
    assert site.server.get(f"/api/v1/log?{elsewhere}&fetch=1").status == 403
    assert "<form method=" not in site.server.get(f"/log?{elsewhere}").text
    assert not any(f"/{tagged.name}/" in request.path for request in site.host.requests)


def test_a_pins_tag_is_not_cut_short_like_an_id(site, project):
    top, lib = project(), project()
    pins = {tag: lib.commit() for tag in ("release-2024.1", "release-2024.2")}
    for tag, sha in pins.items():
        lib.repo.tag(tag, sha)
    old, new = (top.commit({"lib": lib.at(sha, "DEPS", revision=tag)}) for tag, sha in pins.items())
    printed = site.cluster.run("log", top.span(old, new), "--deps").stdout
    assert "lib release-2024.1..release-2024.2" in printed


def test_dependencies_with_one_cause_share_a_line(site, project):
    top, lib = project(), project()
    old, new = (
        top.commit({name: lib.at(sha, url=f"https://closed.example/{name}") for name in "abc"})
        for sha in lib.commits(2)
    )
    lines = site.cluster.run("log", top.span(old, new), "--deps", status=1).stdout.splitlines()
    (line,) = [line for line in lines if line.startswith("Not expanded")]
    assert line.startswith("Not expanded: a, b, c (its host is not allowed")
