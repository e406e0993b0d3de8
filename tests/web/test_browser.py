"""The pages as a person meets them, in headless Chromium."""

import random
import re
import shlex
import signal
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.cluster import PATIENCE, eventually
from tests.support.gitiles import GitRepository
from tests.support.histories import GITLINK, Repo
from tests.web.client import READ_TOKEN, TOKEN, Server, queued
from tests.web.pages import short
from tests.web.programs import chromium

_HASTE = "{ const wait = setTimeout; window.setTimeout = (call, ms) => wait(call, ms / 20); }"
_OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"

NAME = "<img src=x onerror=alert(1)>"
SUBJECT = "\"'><img src=y onerror=alert(2)><u>hostile</u>"
BODY = '</pre><script>alert(3)</script> https://example.org/"onmouseover=alert(4) &amp;'
AUTHOR = "<u>Ampersand</u> &amp; Co"
FOLDER, FILE = "<b>folder", "<marquee>file.txt"
REF = "<b>branch"
ERROR = "</li></ul><script>alert(5)</script><marquee>cause"


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """On a phone's width, and with refreshes twenty times as frequent."""
    context = browser.new_context(viewport={"width": 360, "height": 740})
    context.set_default_timeout(PATIENCE * 1000)
    context.add_init_script(_HASTE)
    page, errors = context.new_page(), []
    page.on("pageerror", errors.append)
    page.on("dialog", lambda dialog: errors.append(dialog.message) or dialog.dismiss())
    yield page
    context.close()
    assert errors == []


def paste(page, text):
    """By keyboard alone."""
    page.keyboard.press("/")
    page.keyboard.insert_text(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.evaluate(_OVERFLOW) == 0


def ids(page, within):
    return [link.strip() for link in page.locator(f"{within} > li > .id").all_text_contents()]


def test_each_kind_of_text_reaches_its_answer(page, site):
    page.goto(site.server.link)
    for text in (f"{site.url}/+/{site['fix']}", site["fix"][:8], "refs/heads/main@{#1200342}"):
        paste(page, text)
        assert page.inner_text("#sha") == site["fix"]
    assert "First in v1.1" in page.inner_text("#refs")
    assert ids(page, ".story ol") == short([site["fix"], site["pick"]])
    assert page.inner_text("#files li").split() == ["modify", "net/socket.cc"]
    assert {"Ana", "Birch", "b/330910097"} < set(page.inner_text("#facts").split())

    for text in (f"{site.url}/+log/v1.0..v2.0", "v1.0..v2.0"):
        paste(page, text)
        assert ids(page, "#log > ol") == short(site.app.git("rev-list", "v1.0..v2.0").split())

    paste(page, "https://issues.chromium.org/issues/330910097")
    assert ids(page, "#bug ul") == short([site["risky"], site["fix"]])

    paste(page, "leaking socket_pool")
    assert ids(page, "#search ul") == short([site["pick"], site["fix"]])

    paste(page, site.url)
    assert page.inner_text("h1") == "team/app"


def test_a_range_marks_reverts_folds_rolls_filters_and_is_copied_as_markdown(page, site):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(site.server.link)
    paste(page, target := f"{site.url}/+log/v1.0..v2.0")
    assert page.inner_text(".undone .id") == site["risky"][:10]
    assert page.inner_text(".undone .pill") == f"reverted by {site['revert'][:10]}"

    roll = page.locator("#log > ol > li", has_text="Roll lib")
    assert ids(page, ".roll ol") == short([site["lib-new"], site["lib-fast"]])
    expect(roll.get_by_text("Inflate faster")).to_be_visible()
    roll.locator("summary").press("Enter")
    expect(roll.get_by_text("Inflate faster")).to_be_hidden()
    page.get_by_role("button", name="Fold or open all").press("Enter")
    expect(roll.get_by_text("Inflate faster")).to_be_visible()

    page.fill("#filter [name=path]", "net/")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert ids(page, "#log > ol") == short(
        site.app.git("rev-list", "v1.0..v2.0", "--", "net").split()
    )

    with page.expect_response(re.compile("markdown")):
        page.get_by_text("Copy as Markdown").press("Enter")
    printed = site.cluster.run("log", target, "--deps", "--path=net", "--format=markdown").stdout
    assert eventually(lambda: page.evaluate("navigator.clipboard.readText()")) == printed


def test_net_change_applies_at_once_and_the_box_keeps_the_range(page, site):
    page.goto(site.server.link)
    paste(page, target := f"{site.url}/+log/v1.0..v2.0")
    with page.expect_navigation():
        page.get_by_label("Net change").check()
    assert ids(page, "#log > ol") == short([site["tidy"], site["roll"], site["fix"]])
    assert page.input_value("#q") == target
    page.go_back()
    expect(page.locator(".undone")).to_be_visible()
    expect(page.get_by_label("Net change")).not_to_be_checked()


def test_every_link_is_large_enough_for_a_finger(page, site):
    page.goto(site.server.link)
    for path in (
        "",
        f"commit/{site['fix']}",
        "log?repo=team/app&old=v1.0&new=v2.0",
        "repository?repo=team/app",
        "file?repo=team/app&path=net/socket.cc",
    ):
        page.goto(site.server.url + path)
        targets = page.locator(":is(a:not(pre a), summary, button):visible")
        heights = targets.evaluate_all("all => all.map(e => e.getBoundingClientRect().height)")
        assert (min(heights) >= 36, page.evaluate(_OVERFLOW)) == (True, 0), path


def test_a_page_tells_a_frozen_server_from_a_changed_token(page, cluster):
    server = Server(cluster)
    page.goto(server.link)
    server.process.signal_all(signal.SIGSTOP)
    # Well within the time limit of the request itself, which is not hastened.
    expect(page.locator("#offline")).to_be_visible(timeout=20_000)
    server.process.kill()
    Server(cluster, "serve", "--port", server.port, token="another-s3cret")
    expect(page.locator("#offline")).to_be_hidden()
    page.get_by_label("Token").fill("another-s3cret")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Status")


def test_a_shared_link_asks_for_the_token_once_and_then_its_button_fetches(page, site, repo):
    modules = "".join(
        f'[submodule "{name}"]\n\tpath = {name}\n\turl = {url}\n'
        for name, url in (("lib", site.lib_url), ("far", "https://elsewhere.example/far"))
    )
    old, new = (
        repo.commit(files={".gitmodules": modules, "lib": (GITLINK, lib), "far": (GITLINK, far)})
        for lib, far in ((site["lib-old"], "a" * 40), (site["lib-fast"], "b" * 40))
    )
    repo.tag("release/2", repo.commit("Fetched by its name\n"))
    url = site.host.add("button", GitRepository(repo))
    remote = f"http://ingest.test:{site.server.port}"

    page.goto(f"{remote}/ask?{urlencode({'q': f'{url}/+log/{old}..{new}'})}")
    page.get_by_label("Token").fill(READ_TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#missing")).to_contain_text(f"gitiles-ingest log {url}/+log/{old}..{new}")
    assert page.get_by_role("button", name="Fetch").count() == 0

    page.goto(f"{page.url}&{urlencode({'token': TOKEN})}")
    assert "token" not in page.url
    page.get_by_role("button", name="Fetch").press("Enter")
    expect(page.locator(".roll")).to_contain_text("Inflate faster")
    expect(page.locator("#dependencies li")).to_contain_text("elsewhere.example")
    expect(page).not_to_have_url(re.compile("job="))

    paste(page, f"{url}/+/refs/tags/release/2")
    page.get_by_role("button", name="Fetch").press("Enter")
    expect(page.locator("h1")).to_have_text("Fetched by its name")
    site.cluster.wait_until_idle()


def test_a_pasted_failure_is_ranked_as_its_range_arrives_and_stays_out_of_the_address(
    page, site, repo
):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    old, cause, new = (
        repo.commit(files={"a.c": f"{text}\n"})
        for text in ("sound();", "flawed_call();", "flawed_call();\nother();")
    )
    url = site.host.add("pasted", GitRepository(repo))
    page.goto(site.server.link)
    page.goto(f"{site.server.url}suspects?{urlencode({'repo': url, 'old': old, 'new': new})}")
    page.get_by_label("The failure", exact=True).fill(
        failure := "make\na.c: error: no 'flawed_call'"
    )
    page.get_by_role("button", name="Find suspects").click()
    expect(page.locator("#suspects li").first).to_contain_text(cause[:10])
    expect(page.locator("#job")).to_have_count(0)
    assert ids(page, "#suspects ol") == short([cause, new])
    assert (page.input_value("#failure textarea"), "flawed" in page.url) == (failure, False)
    page.get_by_text("Copy as Markdown").click()
    printed = site.cluster.run(
        "suspects", f"{url}/+log/{old}..{new}", "--failure=-", "--format=markdown", input=failure
    )
    assert eventually(lambda: page.evaluate("navigator.clipboard.readText()")) == printed.stdout


def test_a_form_on_another_port_gets_the_cookie_but_queues_nothing(page, site, server):
    page.goto(f"{site.server.url}?{urlencode({'token': TOKEN})}")
    before = queued(site.cluster)
    page.goto(f"{server.url}healthz")  # a document of another origin, with no policy of its own
    page.set_content(
        f"""<form method="post" action="{site.server.url}queue">
            <input name="target" value="{site.url}"><input name="back" value="log?a">
            <button>Send</button></form>"""
    )
    page.get_by_role("button").click()
    expect(page.locator("#refusal")).to_contain_text("only the pages' own forms")
    assert queued(site.cluster) == before


def test_the_empty_page_fills_under_a_selection_and_says_when_its_server_stops(
    page, pipeline, host, repo
):
    repo.commit("The first commit\n")
    pipeline.set(COMMAND="./run")
    server = Server(pipeline, token=None)
    pipeline.set(COMMAND=None)
    page.goto(server.url)
    page.locator("#empty code").first.click(click_count=3)
    copied = page.evaluate("getSelection().toString()")
    clock = page.inner_text("time")
    expect(page.locator("time")).not_to_have_text(clock)
    assert page.evaluate("getSelection().toString()") == copied

    program, *arguments, example = shlex.split(copied)
    assert (program, example[:8]) == ("./run", "https://")
    pipeline.run(*arguments, host.add("example", GitRepository(repo)))
    expect(page.locator("#commits")).to_contain_text("The first commit")

    link = page.locator("#commits a")
    link.focus()
    newer = repo.commit("A newer commit\n")
    pipeline.ingest(f"{host.url}/example/+/{newer}")
    expect(page.locator("#commits tbody tr").first).to_contain_text("A newer commit")
    expect(link.last).to_be_focused()

    server.process.stop()
    expect(page.locator("#offline")).to_be_visible()


def test_a_refresh_makes_any_page_equal_to_the_new_one(page, server):
    def markup(depth, names):
        parts = []
        for _ in range(pick.randrange(5) if depth else 0):
            tag = pick.choice(["div", "span"])
            named = f' id="{names.pop()}"' if names and pick.random() < 0.5 else ""
            styled = pick.choice(["", ' class="a"', ' class="b" hidden'])
            text = pick.choice(["", "one", "two"])
            parts.append(f"{text}<{tag}{named}{styled}>{markup(depth - 1, names)}</{tag}>")
        return "".join(parts)

    pick = random.Random(1)
    versions = [markup(3, pick.sample("abcdefgh", 8)) for _ in range(300)]
    page.goto(server.link)
    page.goto(f"{server.url}repository?repo=https://git.example/none")
    shown = page.evaluate(
        """versions => versions.map(html => {
            const [main, model] = [document.querySelector("main"), document.createElement("main")];
            model.innerHTML = html;
            const wanted = model.cloneNode(true);
            update(main, model);
            return main.isEqualNode(wanted);
        })""",
        versions,
    )
    assert shown == [True] * len(versions)


def test_long_names_that_begin_alike_are_told_apart_on_a_phone(page, server):
    names = [f"platform/frameworks/opt/net/{last}" for last in ("ethernet", "voip", "wifi")]
    server.cluster.enqueue(*(f"https://android.example/{name}" for name in names))
    page.goto(server.link)
    cells = page.locator("#repositories td.lead")
    assert cells.locator("a").all_inner_texts() == names
    assert cells.evaluate_all("cells => cells.every(c => c.scrollWidth <= c.clientWidth)")
    assert page.evaluate(_OVERFLOW) == 0


def test_html_in_names_paths_and_messages_shows_as_text(page, site, tmp_path):
    repo, cluster = Repo(tmp_path / "hostile.git"), site.cluster
    root = repo.commit()
    sha = repo.commit(f"{SUBJECT}\u202e\n\n{BODY}\n", {f"{FOLDER}/{FILE}": "x"})
    repo.branch(REF, sha)
    url = site.host.add(NAME, GitRepository(repo))
    (job,) = cluster.ingest(url)
    # Git allows no tag in an author's name, though a host may send one.
    cluster.rows(
        "UPDATE ingest.commits SET author_name = %s, committed_at = now() WHERE sha = %s",
        *(AUTHOR, sha),
    )
    cluster.rows("UPDATE ingest.jobs SET state = 'failed', error = %s WHERE id = %s", ERROR, job)
    subject = f"{SUBJECT}\\u202e"

    page.goto(site.server.link)

    def shown(route, **query):
        page.goto(f"{site.server.url}{route}?{urlencode(query)}")
        assert page.locator("body :is(script, b, u, marquee), main img").count() == 0
        assert page.locator("[onerror], [onmouseover]").count() == 0
        assert page.evaluate(_OVERFLOW) == 0
        return page.text_content("main")

    for text, expected in (
        (shown(""), [NAME, subject, AUTHOR, ERROR]),
        (shown(f"commit/{sha}"), [NAME, subject, BODY, AUTHOR, f"{FOLDER}/{FILE}", REF]),
        (shown("log", repo=url, old=root, new=REF, path=FOLDER), [NAME, subject, AUTHOR, REF]),
        (shown("repository", repo=url, path=FOLDER), [NAME, AUTHOR, FOLDER, FILE, REF, ERROR]),
        (shown("file", repo=url, path=f"{FOLDER}/{FILE}"), [NAME, subject, AUTHOR, FOLDER, FILE]),
        (shown("ask", q="<u>hostile</u>"), [NAME, subject, AUTHOR]),
        (shown("repository", repo=SUBJECT), ["><img src"]),
    ):
        assert [each for each in expected if each not in text] == []
