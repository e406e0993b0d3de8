"""Text that looks like one thing and means another."""

from itertools import count

import pytest

from tests.support.gitiles import GitRepository
from tests.support.histories import Repo
from tests.web.pages import ask, click, items, listed, part, short, visit
from tests.web.programs import text_of

ADVISORY = "https://security.example/advisories/GHSA-f74f-c6q6x"
CHANGE_ID = "I8f3c2b1a09d8e7f6a5b4c3d2e1f0a9b8c7d6e5f4"


def _commit_where(repo, fits, subject):
    """Tries messages until the ID fits."""
    parents = [repo.tip()]
    shas = (repo.commit(f"{subject}\n\n{n}\n", {}, parents=parents) for n in count())
    return next(filter(fits, shas))


@pytest.fixture(scope="module")
def lookalikes(site, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("box") / "repo.git")
    repo.commit("Read UTF-16 on x86-64, and ed25519 keys\n", {"box/alike.c": ""}, case="words")
    repo.cases["digits"] = digits = _commit_where(repo, lambda sha: sha[:7].isdigit(), "All digits")
    repo.number = digits[:5]
    repo.commit(f"Mend it\n\nFixes org/tracker#{repo.number}\n", case="fixes")
    repo.commit(f"Tidy (see org/tracker#{repo.number}), at last\n", case="passing")
    repo.commit(f"Another\n\nFixes org/tracker#{repo.number}0\n")
    repo.commit(f"Its own\n\nFixes #4321\nBug: {ADVISORY}\n", case="own")
    repo.commit("cmd/stress: add a flag\n")
    repo.commit(f"cmd/stress: add -failfast flag\n\nChange-Id: {CHANGE_ID}\n", case="flag")
    repo.url = site.host.add("lookalikes", GitRepository(repo))
    site.cluster.ingest(repo.url)
    return repo


@pytest.mark.parametrize("form", ["{}", "#{}", "tracker#{}", "issue {}", "org/tracker#{}"])
def test_a_bugs_number_finds_it_in_any_tracker(site, lookalikes, form):
    _, page = ask(site, form.format(lookalikes.number))
    named = lookalikes.git("rev-list", "--reverse", "main", f"--grep=#{lookalikes.number}\\b")
    assert listed(page, "bug") == short(named)
    assert "in passing" in items(page, "bug")[1]


def test_a_repositorys_own_bug_is_found_by_its_long_name(site, lookalikes):
    assert listed(ask(site, "lookalikes#4321")[1], "bug") == short([lookalikes.cases["own"]])
    assert part(ask(site, "app#4321")[1], "bug") is None


def test_a_commits_bug_leads_back_to_it_whatever_its_tracker(site, lookalikes):
    _, page = visit(site, f"/commit/{lookalikes.cases['own']}")
    assert listed(click(site, page, ADVISORY, "facts"), "bug") == short([lookalikes.cases["own"]])


def test_a_number_that_starts_an_id_too_gives_both(site, lookalikes):
    _, page = ask(site, lookalikes.number)
    assert listed(page, "commits") == short([lookalikes.cases["digits"]])
    assert part(ask(site, f"racker#{lookalikes.number}")[1], "bug") is None


@pytest.mark.parametrize("text", ["UTF-16", "x86-64", "ed25519 keys", "ed25519"])
def test_what_names_nothing_is_searched_for(site, lookalikes, text):
    status, page = ask(site, text)
    assert (status, listed(page, "search")) == (200, short([lookalikes.cases["words"]]))


@pytest.mark.parametrize(
    ("form", "case"),
    [
        ("cmd/stress: add -failfast flag", "flag"),
        ("{digits:.7} All digits", "digits"),
        ("* {digits:.7} (HEAD -> main) All digits", "digits"),
        ('Fixes: {fixes:.12} ("Mend it")', "fixes"),
        (CHANGE_ID[:9], "flag"),
        (f"Change-Id: {CHANGE_ID}", "flag"),
    ],
)
def test_a_line_that_names_one_commit_leads_to_it(site, lookalikes, form, case):
    _, page = ask(site, form.format(**lookalikes.cases))
    assert text_of(part(page, "sha")) == lookalikes.cases[case]


def test_a_minus_still_excludes_where_no_subject_has_it(site, lookalikes):
    _, page = ask(site, "stress flag -failfast")
    assert [item[11:33] for item in items(page, "search")] == ["cmd/stress: add a flag"]


@pytest.mark.parametrize(
    ("form", "paths"),
    [
        ("v1.0..v2.0 ui", ["ui"]),
        ("v1.0..v2.0/ui", ["ui"]),
        ("git log --oneline v1.0..v2.0 -- ui net", ["ui", "net"]),
        ("{url}/+log/v1.0..v2.0 ui", ["ui"]),
        ("{url}/+log/v1.0..v2.0 regressed", []),
        ("The regression range is {url}/+log/v1.0..v2.0.", []),
        ("team/app/+log/v1.0..v2.0", []),
    ],
)
def test_a_range_is_found_among_other_words(site, form, paths):
    _, page = ask(site, form.format(url=site.url))
    shown = [text_of(row)[:10] for row in part(page, "log").find("ol")]
    assert shown == short(site.app.git("rev-list", "v1.0..v2.0", "--", *paths))


def test_a_range_that_was_fetched_by_its_url_is_known_by_its_names(site, repo):
    repo.tag("v0.15.0", repo.commit("Fifteen\n"))
    repo.tag("v0.16.0", new := repo.commit("Sixteen\n"))
    site.cluster.run("log", f"{site.host.add('named', GitRepository(repo))}/+log/v0.15.0..v0.16.0")
    assert listed(ask(site, "v0.15.0..v0.16.0")[1], "log") == short([new])


@pytest.mark.parametrize(
    ("form", "revision"),
    [
        ("{url}/+/refs/heads/main/net/socket.cc#12", "main"),
        ("{url}/+log/main/net/socket.cc", "main"),
        ("{url}/+blame/v1.0/net/socket.cc", "v1.0"),
        ("{url}/+/refs/heads/release-1/net/socket.cc", "release-1"),
        ("<{url}/+/{fix}/net/socket.cc>", "v2.0~4"),
    ],
)
def test_a_file_leads_to_its_history(site, form, revision):
    _, page = ask(site, form.format(url=site.url, fix=site["fix"]))
    assert listed(page, "history") == short(
        site.app.git("rev-list", revision, "--", "net/socket.cc")
    )


def test_a_path_that_one_repository_has_leads_to_its_history(site, lookalikes):
    assert listed(ask(site, "box/alike.c")[1], "history") == short([lookalikes.cases["words"]])


def test_each_meaning_of_an_ambiguous_name_is_a_link_to_the_same_question(site, repo):
    root, one, other = (repo.commit(f"Ambiguous {number}\n") for number in range(3))
    repo.branch(one[:8], other)
    site.cluster.ingest(url := site.host.add("ambiguous", GitRepository(repo)))
    status, page = visit(site, "/log", repo=url, old=root, new=one[:8])
    assert status == 409
    assert listed(click(site, page, other[:12]), "log") == short([other, one])
    _, page = visit(site, f"/commit/{one[:8]}", repo=url)
    assert text_of(part(click(site, page, one[:12]), "sha")) == one
    _, page = ask(site, f"{url}/+/{one[:8]}")
    assert text_of(part(click(site, page, other[:12]), "sha")) == other


def test_the_end_of_a_repositorys_name_leads_to_it(site, repo):
    sha = repo.commit(files={"tail": "a file of the same name"})
    site.cluster.ingest(url := site.host.add("head/tail", GitRepository(repo)))
    _, page = visit(site, "/file", repo="tail", path="tail")
    assert listed(click(site, page, url), "history") == short([sha])


def test_a_pull_requests_url_leads_to_what_landed_it(site, repo):
    url = site.host.add("pulled", GitRepository(repo))
    messages = ["Squash (#71)", "Merge pull request #72 from a/b", f"Land\n\nPR-URL: {url}/pull/73"]
    landed = [repo.commit(f"{message}\n") for message in messages]
    repo.commit("Follow up on #71 and #72\n")
    site.cluster.ingest(url)
    for number, sha in enumerate(landed, 71):
        assert text_of(part(ask(site, f"{url}/pull/{number}")[1], "sha")) == sha


def test_an_ssh_address_is_told_what_to_give(site):
    status, page = ask(site, "git@example.org:team/app.git")
    assert status == 400 and "web address" in text_of(page)


def test_a_bug_in_two_spellings_is_listed_once(site, repo):
    advisory = "GHSA-f74f-cvh7-c6q6"
    sha = repo.commit(f"Mend\n\nFixes: https://github.com/a/b/security/advisories/{advisory}\n")
    site.cluster.ingest(site.host.add("advised", GitRepository(repo)))
    facts = text_of(part(visit(site, f"/commit/{sha}")[1], "facts"))
    assert facts.count(advisory) == 1 and f"Bugs {advisory} fixed" in facts
    assert items(ask(site, advisory)[1], "bug")[0].startswith(f"{sha[:10]} Mend fixes it")
