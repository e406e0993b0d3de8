"""A host in trouble is named, with the cause and the time of the next try."""

import re

import pytest

from tests.support.cluster import eventually
from tests.support.gitiles import GitRepository
from tests.support.gitiles.faults import Status
from tests.web.client import Server


@pytest.mark.parametrize("fault", [Status(429, {"Retry-After": "600"}), Status(500)], ids=str)
def test_the_progress_line_status_and_the_page_all_say_it(cluster, host, repo, fault):
    repo.commit()
    host.before = lambda _: fault
    cluster.set(RETRY_SECONDS=600)
    command, server = (
        cluster.start("ingest", host.add("repo", GitRepository(repo))),
        Server(cluster),
    )
    name = host.origin.removeprefix("http://")
    line = eventually(lambda: re.search("Waiting: .*next try.*", command.log()))[0]
    page = server.get("/").text
    for text in (line, *cluster.json("status", "--json")["problems"][:1], page):
        assert f"{name} answered {fault.code}" in text
        assert re.search(r"next try in \d+ min, at \d\d:\d\d:\d\d UTC", text)
    assert "Needs attention" in page and ">Working" not in page
