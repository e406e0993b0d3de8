"""The pages that lead from a failure to its cause, and from a fix to where it went."""

from urllib.parse import urlencode

import pytest

from tests.support.superprojects import Project
from tests.web.client import READ_TOKEN, queued
from tests.web.pages import click, items, listed, part, press, short, visit
from tests.web.programs import document, text_of


@pytest.fixture(scope="module")
def broken(site, tmp_path_factory):
    """The library's third commit brings a flaw, which two rolls later is mended."""
    folder = tmp_path_factory.mktemp("broken")
    top, lib = (Project(site.host, folder, f"broken-{name}") for name in ("top", "lib"))
    lib.repo.tag("v1", first := lib.commit(files={"a.c": "sound_call();\n"}))
    lib.commit()
    top.flaw = lib.commit(files={"a.c": "flawed_call();\n"})
    lib.repo.tag("v2", last := lib.commits(2)[-1])
    top.fix = lib.commit(files={"a.c": "mended_call();\n"})
    old = top.commit({"lib": lib.at(first)})
    top.commits(2)
    top.roll = top.commit({"lib": lib.at(last)})
    top.range = {"repo": top.url, "old": old, "new": top.commits(2)[-1]}
    top.late_roll, top.lib = top.commit({"lib": lib.at(top.fix)}), lib
    site.cluster.ingest(top.span(old, top.range["new"]), deps=True)
    return top


def test_good_and_bad_lead_into_the_roll_and_a_mark_can_be_taken_back(site, broken):
    page = click(site, visit(site, "/log", **broken.range)[1], "Bisect")
    first = text_of(part(page, "build"))
    skipped = click(site, page, "Skip")
    assert text_of(part(skipped, "build")) != first
    assert text_of(part(click(site, skipped, "take back"), "build")) == first
    for _ in range(4):
        if part(page, "test") is not None:
            top, _, pin = text_of(part(page, "build")).partition("+")
            pin = pin or broken.repo.git("rev-parse", f"{top}:lib")
            is_bad = "flawed" in broken.lib.repo.git("show", f"{pin}:a.c")
            page = click(site, page, "Bad" if is_bad else "Good")
    assert listed(page, "culprit") == short([broken.flaw])
    assert f"The roll to revert is {broken.roll[:10]}" in items(page, "culprit")[0]


def test_a_reader_may_post_a_failure_but_fetch_nothing(site, broken):
    def post(**form):
        headers = {"Authorization": f"Bearer {READ_TOKEN}", "Accept": "text/html"}
        return site.server.post(f"/suspects?{urlencode(broken.range)}", urlencode(form), headers)

    before, failure = queued(site.cluster), "Building\r\nlib/a.c:1: error: <b>no</b>\r\n"
    page = document(post(failure=failure).text)
    assert listed(page, "suspects") == short([broken.flaw])
    assert text_of(part(page, "suspects").find(".//pre")) == "lib/a.c:1: error: <b>no</b>"
    assert page.find(".//textarea").text == failure.strip()
    assert post(failure=failure, fetch=1).status == 403
    assert queued(site.cluster) == before


def test_a_fixs_page_shows_its_roll_and_the_affected_releases(site, broken):
    site.cluster.ingest(broken.lib.url)
    _, page = visit(site, f"/commit/{broken.fix}", affected=1)
    assert "Into broken-top: not known" in text_of(part(page, "carried"))
    for id_ in ("carried", "affected"):
        press(site, page, id_)
    _, page = visit(site, page.get("address"))
    assert [item.split()[:2] for item in items(page, "carried")] == [["in", broken.late_roll[:10]]]
    assert items(page, "causes")[0].startswith(f"{broken.flaw[:10]} A guess from the code")
    assert [items(page, f"{status}-refs") for status in ("affected", "unaffected", "fixed")] == [
        ["v2"],
        ["v1"],
        ["main"],
    ]
    _, page = visit(site, f"/commit/{broken.fix}", introduced="v1")
    assert items(page, "affected-refs") == ["v1 … v2 2 refs"]
