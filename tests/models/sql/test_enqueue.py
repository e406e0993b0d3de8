import csv

from models import sites
from tests.models.sql.asking import ask, refusal
from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository, faults
from tests.support.shared import SHARED, needs_shared
from tests.targets.test_pages import PASTED
from worker.control import submit
from worker.errors import TargetError
from worker.ledger import changes
from worker.ledger.job import Priority
from worker.targets import canonical_repository, host_of, parse_target, project_name

ENQUEUE = "SELECT git.enqueue(%s, %s)"
URL = "https://example.org/repo"
ID = "fad3272286528b8a491085183434c5ad4b59ab92"


def queued(connection, repository, revision="main"):
    (id_,) = ask(connection, ENQUEUE, repository, revision)
    query = """SELECT r.url, j.host, r.name, j.revision FROM ingest.jobs j
               JOIN ingest.repositories r ON r.id = j.repository_id WHERE j.id = %s"""
    return connection.execute(query, [id_]).fetchone()


def assert_read_as_by_the_commands(connection, text):
    try:
        url = canonical_repository(text)
    except TargetError:
        assert "secret" not in refusal(connection, "22023", ENQUEUE, text, "main"), text
    else:
        assert queued(connection, text) == (url, host_of(url), project_name(url), "main"), text


def test_a_url_names_the_same_repository_as_on_the_command_line(draft):
    origins = [
        *("https://Example.ORG", "HTTP://example.org:80", "https://example.org:443", "example.org"),
        *("http://example.org:443", "https://example.org.:08080", "localhost:8080", "127.0.0.1"),
        *(
            "http://[0:0::1]:81",
            "http://git_box",
            "https://me:secret@example.org",
            "ssh://example.org",
        ),
        *(
            "https://example.org:0",
            "https://example.org:70000",
            "https://",
            "word",
            "https://[1:2]",
        ),
    ]
    paths = [
        *("", "/", "/a", "/a/b", "/b.git", "/b/.git/", "//b//c/", "/b/a/c", "/B%20c", "/b c"),
        *(
            "/caf%c3%a9",
            "/café",
            "/%ff",
            "/%00",
            "/%0A",
            "/100%",
            "/c++",
            "/b%2Fc",
            "/b;c=d&e",
            "/.git",
        ),
        *("/b/../c", "/b\\c", "/b?x=/y", "/b#z", "/b/+/main", "/b/%2B/main", f"/b.git@{ID}"),
        *(
            "/r/a/plugins/gitiles/b",
            "/a/plugins/gitiles/a/b",
            "/r/plugins/gitiles",
            "/plugins/gitiles",
            "/secret@b/c",
        ),
        "/" + "b" * 1100,
    ]
    others = [
        *sites.ALL,
        *sites.FORGES,
        "www.github.com",
        "go-review.googlesource.com",
        "github.com.example",
    ]
    for text in (
        *(f"{origin}/repo" for origin in origins),
        *(f"https://example.org{path}" for path in paths),
        *(f"https://{site}/owner/repo" for site in others),
        *PASTED,
    ):
        assert_read_as_by_the_commands(draft, text)


@needs_shared
def test_the_recorded_url_forms_do_too(draft):
    with (SHARED / "url-forms.tsv").open() as lines:
        for row in csv.DictReader(lines, delimiter="\t"):
            if not row["target"].startswith("<"):  # no program passes a link out of an e-mail
                assert_read_as_by_the_commands(draft, row["target"])


def test_a_revision_is_spelled_as_on_the_command_line(draft):
    for revision in (ID.upper(), "CAFE", "refs/tags/v1", f"{ID}^!", f"{ID}~2^", "größe", "v1^{}"):
        (target,) = parse_target(f"{URL}/+/{revision}")
        assert queued(draft, URL, revision)[3] == target.revision
    for revision in (None, "", "a..b", "a b", "a\nb", "../x", "-x", "a?b", f"{ID}0", "x" * 513):
        assert "one commit" in refusal(draft, "22023", ENQUEUE, URL, revision)
    refusal(draft, "22023", ENQUEUE, None, ID)


def test_a_job_and_its_notice_exist_only_once_the_caller_commits(cluster):
    with cluster.connect() as listener, cluster.connect(autocommit=False) as caller:
        listener.execute(f"LISTEN {changes.CHANNEL}")
        [(undone,)] = caller.execute(ENQUEUE, [URL, ID])
        caller.rollback()
        [(kept,)] = caller.execute(ENQUEUE, [URL, ID])
        assert status(cluster, undone) == status(cluster, kept) == (None, None)
        assert ask(listener, "SELECT url FROM git.repositories") == []
        assert list(listener.notifies(timeout=0)) == []
        caller.commit()
        assert len(list(listener.notifies(timeout=60, stop_after=1))) == 1
    assert status(cluster, kept) == ("pending", None)


def test_a_long_list_goes_behind_crawls(cluster):
    with cluster.connect() as connection:
        connection.execute("SELECT git.enqueue(%s, 'v' || n) FROM generate_series(1, 150) n", [URL])
        connection.execute(ENQUEUE, [URL, ID])
    expected = [Priority.URGENT] * submit.FEW + [Priority.BULK] * 50 + [Priority.URGENT]
    assert cluster.column("SELECT priority FROM ingest.jobs ORDER BY id") == expected


def test_a_commit_that_is_held_is_done_with_no_worker(project, draft):
    (id_,) = ask(draft, ENQUEUE, project.url, project.repo.tip())
    assert ask(draft, "SELECT state FROM git.job_status(%s)", id_) == ["done"]


def status(cluster, id_):
    return cluster.rows("SELECT state, error FROM git.job_status(%s)", id_)[0]


def ending(cluster, id_):
    eventually(lambda: status(cluster, id_)[0] != "pending")
    return status(cluster, id_)


def test_every_id_can_be_waited_for_though_jobs_share_requests(pipeline, host, repo):
    shas = repo.commits(40)
    url = host.add("repo", GitRepository(repo))
    ids = pipeline.column("SELECT git.enqueue(%s, unnest(%s::text[]))", url, shas[::-1] + shas[:5])
    assert [ending(pipeline, id_) for id_ in ids] == [("done", None)] * 45
    assert sorted(pipeline.column("SELECT sha FROM git.repository_commits")) == sorted(shas)
    assert len(host.requests) < 40


def test_a_failure_has_its_cause_until_the_commit_arrives(pipeline, host, repo):
    sha, url = repo.commit(), host.add("repo", GitRepository(repo))
    host.inject(faults.Status(403), times=None)
    ids = []
    for _ in range(2):  # the second failure replaces the first
        ids.append(pipeline.value(ENQUEUE, url, sha))
        ending(pipeline, ids[-1])
    assert len(pipeline.failures()) == 1
    for state, error in (status(pipeline, id_) for id_ in ids):
        assert state == "failed" and "403" in error

    host.clear_faults()
    assert ending(pipeline, pipeline.value(ENQUEUE, url, sha)) == ("done", None)
    assert [status(pipeline, id_) for id_ in ids] == [("done", None)] * 2
