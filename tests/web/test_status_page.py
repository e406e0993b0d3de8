from urllib.parse import urldefrag, urljoin

from tests.web.client import watch
from tests.web.programs import document, text_of

APP = "https://git.example/app"


def section(page, id_):
    return page.find(f".//*[@id='{id_}']")


def rows(page, id_):
    return [list(map(text_of, row)) for row in section(page, id_).findall(".//tbody/tr")]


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
    page = document(server.get("/").text)
    assert rows(page, "repositories")[0][3] == "crawling 1,000 so far"
    assert page.find(".//progress") is None  # more is being listed, so there is no total yet
    server.cluster.rows("UPDATE ingest.jobs SET state = 'waiting' WHERE id = %s", crawl)
    assert rows(document(server.get("/").text), "repositories")[0][3] == "1,000 of 1,500"


def test_each_failure_has_the_command_that_can_end_it(server):
    gone, passing = server.cluster.enqueue(f"{APP}-gone", APP)
    server.cluster.rows(
        """UPDATE ingest.jobs SET state = 'failed', error = 'Cause', finished_at = now(),
               retries = CASE id WHEN %s THEN '{"misses": 3}' ELSE retries END""",
        gone,
    )
    page = document(server.get("/").text)
    shown = [text_of(section(page, f"failure-{id_}").find(".//p/code")) for id_ in (gone, passing)]
    assert shown == [f"gitiles-ingest forget {gone}", f"gitiles-ingest retry {passing}"]


def test_a_mistyped_address_gets_a_page_in_a_browser_and_json_elsewhere(server):
    answer = server.get("/comit/abc/", {"Accept": "text/html"})
    page = document(answer.text)
    assert (answer.status, "No page has this address" in text_of(page)) == (404, True)
    assert urljoin("/comit/abc/", page.find(".//form").get("action")) == "/ask"
    assert "no such route" in server.get("/comit/abc/").json["error"]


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


def test_a_repositorys_failure_link_leads_to_its_failure_among_many_newer(server):
    cluster = server.cluster
    (own,) = cluster.enqueue(f"{APP}/+/{'a' * 40}")
    cluster.enqueue(*(f"{APP}-other/+/{number:040x}" for number in range(1, 30)))
    cluster.rows(
        """UPDATE ingest.jobs SET state = 'failed', error = 'Cause ' || id,
                                  finished_at = now() - (id = %s)::int * interval '1 hour'""",
        own,
    )
    status = document(server.get("/").text)
    (link,) = (link for link in status.iter("a") if text_of(link) == "1 failure")
    path, fragment = urldefrag(urljoin("/", link.get("href")))
    listed = section(document(server.get(path).text), fragment).findall(".//li")
    assert [f"Cause {own} " in text_of(item) for item in listed] == [True]


def test_a_page_that_waits_behind_anothers_job_says_what_holds_that_up(server):
    watch(server.cluster, APP)
    (crawl,) = server.cluster.enqueue(APP)
    server.cluster.rows("UPDATE ingest.jobs SET error = 'It is unwell' WHERE id = %s", crawl)
    (job,) = server.api("commits/v1", repo=APP, fetch=1).json["jobs"]
    page = document(server.get(f"/commit/-?repo={APP}&revision=v1&job={job}").text)
    assert text_of(section(page, "job")).endswith("The last attempt: It is unwell")
