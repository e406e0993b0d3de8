import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urljoin

import pytest

from tests.support.gitiles import GitRepository
from tests.support.histories import Repo, odd_repository
from tests.support.shared import build_awkward, needs_shared
from tests.web.client import Server, watch
from tests.web.programs import document, in_chromium, text_of

APP = "https://git.example/app"
NAME = "<img src=x onerror=alert(1)>"
SUBJECT = "\"'><img src=y onerror=alert(2)><u>subject</u>"
AUTHOR = "&lt;u&gt;Ampersand &amp; Co"
ERROR = "</li></ul><script>document.title='run'</script><marquee>cause"


def section(page, id_):
    return page.find(f".//*[@id='{id_}']")


def rows(page, id_):
    return [list(map(text_of, row)) for row in section(page, id_).findall(".//tbody/tr")]


def awkward(folder):
    return build_awkward(folder)["awkward"], "<script>alert('subject')</script> &amp; <b>bold</b>"


def odd(folder):
    return odd_repository(folder / "odd.git"), "<script>plant('x')</script> &lt;"


@pytest.mark.parametrize("history", [odd, pytest.param(awkward, marks=needs_shared)])
def test_html_in_names_subjects_and_errors_shows_as_text(cluster, host, tmp_path, history):
    path, subject = history(tmp_path)
    hostile = Repo(tmp_path / "hostile.git")
    sha = hostile.commit(f"{SUBJECT}\u202e\n", author=f"{AUTHOR} <a@example.org>")
    urls = [host.add("history", GitRepository(path)), host.add(NAME, GitRepository(hostile))]
    cluster.set(IN_FLIGHT=1)
    cluster.run("ingest", *urls, f"{urls[0]}/+/absent", status=1)
    # Git allows no tag in an author's name, though a host may send one. The page lists the newest.
    cluster.rows(
        "UPDATE ingest.jobs SET error = %s, target = %s WHERE state = 'failed'", ERROR, NAME
    )
    cluster.rows("UPDATE ingest.commits SET author_name = %s WHERE subject = %s", NAME, subject)
    cluster.rows(
        "UPDATE ingest.commits SET committed_at = now() WHERE sha = %s OR subject = %s",
        sha,
        subject,
    )

    page = in_chromium(Server(cluster).url)

    commits = [row[1:4] for row in rows(page, "commits")]
    assert [subject, NAME, "history"] in commits
    assert [f"{SUBJECT}\\u202e", AUTHOR, NAME] in commits
    assert any(row[0].startswith(NAME) for row in rows(page, "repositories"))
    assert f"{NAME} {ERROR}" in text_of(section(page, "failures"))
    assert f"./commit/{sha}" in [link.get("href").partition("?")[0] for link in page.iter("a")]
    main = list(page.find(".//main").iter())
    assert not {"script", "b", "u", "marquee", "img"} & {element.tag for element in main}
    assert not [name for element in main for name in element.attrib if name.startswith("on")]

    stored = cluster.value("SELECT count(*) FROM git.commits")
    bars = [text_of(bar).split()[2] for bar in section(page, "plot").iter("rect")]
    assert sum(map(int, bars)) == stored
    assert f"{stored} commits stored" in text_of(section(page, "plot"))


def test_an_empty_database_gets_a_page_that_says_how_to_begin(server):
    page = document(server.get("/").text)
    assert "gitiles-ingest watch add" in text_of(section(page, "empty"))
    watch(server.cluster, APP)
    page = document(server.get("/").text)
    assert section(page, "empty") is None
    assert rows(page, "repositories") == [["app git.example", "0", "never", "due"]]


def test_the_page_loads_only_its_own_files(server):
    answer = server.get("/")
    page = document(answer.text)
    files = [
        e.get("src") or e.get("href") for e in page.iter() if e.tag in ("link", "script", "img")
    ]
    assert {server.get(urljoin("/", name)).status for name in files} == {200}
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert answer.headers["Referrer-Policy"] == "same-origin"


def test_the_page_shows_the_backlog_and_that_no_one_works_on_it(server):
    server.cluster.enqueue(*(f"{APP}/+/{number:040x}" for number in range(1, 1201)))
    page = document(server.get("/").text)
    fetch, parse, _ = map(text_of, section(page, "stages"))
    assert "no worker queued 1,200 running 0" in fetch
    assert "queued 0" in parse
    assert "No worker serves the fetch queue" in text_of(page)
    assert text_of(page.find(".//title")) == "Needs attention · gitiles-ingest"


def test_a_crawl_shows_the_commits_of_its_finished_pages(server):
    (crawl,) = server.cluster.enqueue(APP)
    server.cluster.rows(
        """INSERT INTO ingest.jobs (kind, repository_id, host, revision, priority, parent_id,
                                    state, commits, finished_at)
           SELECT 'page', repository_id, host, '', 2, id, page.* FROM ingest.jobs,
               (VALUES ('done', 1000, now()), ('queued', 500, NULL), ('replaced', 500, now())) page
           WHERE id = %s""",
        crawl,
    )
    assert rows(document(server.get("/").text), "repositories")[0][3] == "1,000 of 1,500"


def test_of_many_repositories_the_stale_come_first_and_all_are_a_click_away(server):
    cluster = server.cluster
    cluster.enqueue(*(f"{APP}{number}" for number in range(60)))
    watch(cluster, "https://git.example/zoo")
    cluster.rows("UPDATE ingest.watches SET created_at = now() - interval '3 hours'")
    page = document(server.get("/?token=kept").text)
    shown = rows(page, "repositories")
    assert (len(shown), shown[0]) == (40, ["zoo git.example", "0", "never", "stale due 3 h ago"])
    link = section(page, "repositories").find(".//a").get("href")
    assert "token=kept" in link
    assert len(rows(document(server.get(f"/{link}").text), "repositories")) == 61


def test_the_page_refreshes_itself_and_says_when_it_cannot(server):
    """The test stands between browser and server, so that it acts between two loads."""
    loads = []

    class Relay(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/":
                loads.append(self.path)
                if len(loads) == 2:
                    watch(server.cluster, APP)
                elif len(loads) > 2:
                    return self.send_error(502)
            answer = server.get(self.path)
            self.send_response(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(answer.text.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            page = in_chromium(f"http://127.0.0.1:{relay.server_port}/", seconds=18)
        finally:
            relay.shutdown()
    assert rows(page, "repositories")[0][0] == "app git.example"
    assert "hidden" not in section(page, "offline").attrib
