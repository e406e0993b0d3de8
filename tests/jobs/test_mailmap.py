"""A crawl keeps to the default branch's .mailmap, with no request that it can do without."""

import base64
import re

import pytest

from tests.support.gitiles import GitRepository, faults
from tests.support.histories import SYMLINK
from worker import limits
from worker.errors import GarbledError
from worker.formats import mailmap

AUTHORS = """
SELECT format('%s <%s>', name, email) FROM git.commit_people WHERE role = 'author'
"""


def naming(name):
    return {".mailmap": f"{name} <wren@example.org>\n"}


def asks(request):
    """What a request is for, if that is the mailmap."""
    found = re.search(r"/\+/[0-9a-f]{40}/(\.mailmap)?$", request.path)
    return found and ("file" if found[1] else "tree")


@pytest.fixture
def crawl(pipeline, host, repo):
    """Gives the author's name afterwards, and the requests that this took."""
    url = host.add("repo", GitRepository(repo))

    def crawl(**options):
        host.requests.clear()
        pipeline.ingest(url, **options)
        assert pipeline.failures() == []
        (author,) = set(pipeline.column(AUTHORS))
        return author.partition(" <")[0], list(filter(None, map(asks, host.requests)))

    crawl.url = url
    return crawl


def merge(repo, files, side_files=None):
    side = repo.commit(files=side_files, parents=[repo.tip()], branch=None)
    repo.commit()
    repo.commit(files=files, parents=[repo.tip(), side])


def test_a_default_branch_that_never_had_one_costs_no_request(crawl, repo):
    repo.commit(files={"docs/.mailmap": naming("Nested")[".mailmap"]})
    repo.commit(files=naming("Other"), parents=[repo.tip()], branch="other")
    merge(repo, {})
    assert crawl() == ("Wren Writer", [])
    merge(repo, {})
    assert crawl() == ("Wren Writer", [])


def test_it_is_read_only_when_it_has_changed(crawl, repo):
    first = repo.commit(files=naming("One"))
    repo.commits(2)
    assert crawl() == ("One", ["file"])
    assert crawl() == ("One", [])
    repo.commit()
    assert crawl() == ("One", [])
    repo.commit(files=naming("Two"))
    repo.commit(files=naming("One"))
    assert crawl() == ("One", [])
    repo.commit(files=naming("Two"))
    assert crawl() == ("Two", ["file"])
    repo.branch("main", first)
    assert crawl() == ("One", ["file"])


@pytest.mark.parametrize(
    ("files", "requests"),
    [
        ({".mailmap": None}, []),
        ({".mailmap": None, "moved": naming("One")[".mailmap"]}, []),
        ({".mailmap": ""}, ["file"]),
        ({".mailmap": (SYMLINK, "elsewhere")}, ["file"]),
    ],
    ids=["deleted", "renamed", "emptied", "symlink"],
)
def test_one_that_is_gone_no_longer_applies(crawl, repo, files, requests):
    repo.commit(files=naming("One"))
    crawl()
    repo.commit(files=files)
    assert crawl() == ("Wren Writer", requests)


def test_what_a_merge_kept_decides(crawl, repo):
    repo.commit(files=naming("One"))
    crawl()
    merge(repo, {}, side_files=naming("Discarded"))
    assert crawl() == ("One", ["tree"])
    repo.commit()
    assert crawl() == ("One", [])
    merge(repo, naming("In the merge alone"))
    assert crawl() == ("In the merge alone", ["tree", "file"])
    merge(repo, {".mailmap": None})
    assert crawl() == ("Wren Writer", ["tree"])


@pytest.mark.parametrize(
    ("files", "expected"),
    [(naming("Old"), ("Old", ["tree", "file"])), (None, ("Wren Writer", ["tree"]))],
)
def test_with_since_the_host_is_asked_once(crawl, repo, files, expected):
    repo.commit(files=files)
    repo.commits(5)
    since = repo.now - 90
    assert crawl(since=since) == expected
    assert crawl(since=since) == (expected[0], [])
    repo.commits(2)
    assert crawl(since=since) == (expected[0], [])


def test_an_upgraded_database_gets_it_though_nothing_has_moved(crawl, pipeline, repo):
    repo.commit(files=naming("One"))
    crawl()
    pipeline.rows("DELETE FROM ingest.mailmaps; DELETE FROM ingest.mailmap_entries")
    assert crawl() == ("One", ["file"])


def test_an_outage_keeps_the_last_one_until_the_next_crawl(crawl, host, repo):
    repo.commit(files=naming("One"))
    crawl()
    repo.commit(files=naming("Two"))
    host.inject(faults.Status(502), asks, times=3)
    assert crawl() == ("One", ["file"] * 3)
    host.inject(faults.Status(404), asks)  # a replica that lags
    assert crawl() == ("Two", ["file"] * 2)


def test_a_first_404_after_an_outage_is_no_refusal(crawl, host, repo):
    repo.commit(files=naming("One"))
    host.inject(faults.Status(502), asks, times=2)
    host.inject(faults.Status(404), asks)
    assert crawl() == ("One", ["file"] * 4)


def test_a_refusal_is_told_and_only_a_person_asks_again(crawl, pipeline, host, repo):
    repo.commit(files=naming("One"))
    host.inject(faults.Status(403), asks, times=2)
    assert crawl() == ("Wren Writer", ["file"])
    assert crawl() == ("Wren Writer", [])
    assert "Could not read the .mailmap" in pipeline.run("people", "rules").stdout
    told = pipeline.run("ingest", crawl.url)
    assert "Could not read the .mailmap" in told.stdout + told.stderr
    repo.commit()
    assert crawl() == ("One", ["file"])


def test_a_host_that_closes_just_then_does_not_fail_the_finished_crawl(crawl, host, repo):
    repo.commit(files=naming("One"))
    host.inject(faults.Status(403), lambda request: any(map(asks, [*host.requests, request])), None)
    assert crawl() == ("Wren Writer", ["file"])
    assert asks(host.requests[-1])


def test_one_past_the_limit_is_a_note(crawl, pipeline, repo):
    repo.commit(files={".mailmap": "#" * (limits.MAILMAP_BYTES + 10)})
    assert crawl()[0] == "Wren Writer"
    assert "limit of 4 MiB" in pipeline.value("SELECT problem FROM ingest.mailmaps")


def test_a_body_is_checked_against_its_id_and_may_be_latin_1(repo):
    text = "Zoë <a@example.org>\n".encode("latin-1") + "Éa <b@example.org>\n".encode()
    body, blob_id = base64.b64encode(text), repo.write("blob", text)
    assert [entry.name for entry in mailmap.from_host(body, blob_id)] == ["Zoë", "Éa"]
    with pytest.raises(GarbledError):
        mailmap.from_host(body[:-8], blob_id)
