"""A search gives the same commits by scanning and by the index."""

import random
from contextlib import closing

import pytest

from tests.support.cluster import eventually
from tests.support.gitiles import Gitiles, GitRepository
from tests.support.histories import START, Repo
from worker.db import search_index
from worker.db.connection import Database
from worker.errors import NotStoredError, UsageError
from worker.query.reading import reading
from worker.questions.search import is_indexed, search

MESSAGES = {
    "view": "Fix a leak of VkImageView\n",
    "template": "Keep a std::vector<VkImageView> in src/vk/Surface.cpp\n",
    "views": "Rename createVkImageViewCache\n",
    "snake": "Call foo_bar() and this->total_size_\n",
    "spaced": "Neither foo bar nor foo-bar leaks\n",
    "each": "Use for_each with --dry-run, as \u201cZoë\u201d says\u2014twice\n",
    "free": "Mend a use-after-free\n\nBug: chromium:1234\n",
    "freed": "Free it after its last use \x1b[2J\n",
}
FOUND = {
    "VkImageView": "view template",
    "vkimageview LEAK": "view",
    "VkImageView -leak": "template",
    "VkImageView or foo_bar": "view template snake",
    "foo_bar": "snake",
    "foo_bar()": "snake",
    "bar": "snake spaced",
    "total_size": "snake",
    "total_size_": "snake",
    "for_each": "each",
    "leaking": "view spaced",
    "Surface.cpp": "template",
    "std::vector<VkImageView>": "template",
    "--dry-run": "each",
    "ZOË twice": "each",
    "use after free": "free freed",
    '"use after free"': "free",
    'free -"use after free"': "freed",
    "-routine -free -leak -with -std": "views snake",
    "chromium:1234": "free",
    "1234": "free",
    "'; DROP TABLE x; \\": "",
}


@pytest.fixture(scope="module")
def stored(postgres, tmp_path_factory):
    repo, other = (Repo(tmp_path_factory.mktemp("search") / "repo.git") for _ in range(2))
    for case, message in MESSAGES.items():
        repo.commit(message, case=case)
    pick = random.Random(16)
    for number in range(260):  # more than are tried before the index, and with times in common
        other.commit(f"Routine {'rare' * (number % 40 == 0)}\n", time=START + pick.randrange(90))
    other.commit("Routine rare\n", committer=None)
    with postgres.cluster() as cluster, closing(Database(cluster.settings)) as cluster.database:
        with Gitiles() as host:
            cluster.urls = [host.add(n, GitRepository(r)) for n, r in [("a", repo), ("b", other)]]
            cluster.run("ingest", *cluster.urls)
        cluster.cases = repo.cases
        yield cluster


@pytest.fixture(scope="module", params=["scanning", "indexed"])
def find(request, stored):
    (search_index.build if request.param == "indexed" else search_index.drop)(stored.database)

    def find(*arguments, **options):
        with reading(stored.database) as tx:
            assert is_indexed(tx) == (request.param == "indexed")
            return [hit.sha for hit in search(tx, *arguments, **options)]

    return find


@pytest.mark.parametrize(("words", "cases"), FOUND.items())
def test_words_and_identifiers_are_found_newest_first(stored, find, words, cases):
    assert find(words) == [stored.cases[case] for case in reversed(cases.split())]


@pytest.mark.parametrize(("word", "size"), [("routine", 50), ("rare", 1), ("rare", 3)])
def test_pages_hold_each_commit_once(stored, find, word, size):
    paged = page = find(word, limit=size)
    while page := find(word, limit=size, after=page[-1]):
        paged += page
    assert paged == stored.column(
        "SELECT sha FROM git.commits WHERE message ILIKE %s ORDER BY committed_at DESC, sha DESC",
        f"%{word}%",
    )


def test_a_repository_narrows_it_by_name_or_url(stored, find):
    assert len(find("rare or leak")) == 10
    assert find("rare or leak", "a") == find("leak")
    assert find("rare or leak", stored.urls[1], limit=20) == find("rare")


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        (["?!"], UsageError, "no word"),
        (["a\0"], UsageError, "NUL"),
        (["a " * 501], UsageError, "1,000 characters"),
        (["leak", "http://127.0.0.1:1/c"], NotStoredError, "not stored"),
        (["leak", None, 5, "0" * 40], NotStoredError, "not stored"),
    ],
)
def test_a_bad_question_is_refused_with_the_cause(find, arguments, error, cause):
    with pytest.raises(error, match=cause):
        find(*arguments)


def test_the_command_prints_text_and_says_when_there_is_more(stored):
    result = stored.run("search", "free", "--limit", 1)
    assert stored.cases["freed"][:12] in result.stdout and "\x1b" not in result.stdout
    assert "--limit 0" in result.stderr
    (hit,) = stored.json("search", "foo_bar", "--repo", "a", "--json")
    assert (hit["sha"], hit["repositories"]) == (stored.cases["snake"], stored.urls[:1])


def test_a_slow_scan_names_the_command_that_builds_the_index(stored):
    search_index.drop(stored.database)
    with stored.connect(autocommit=False) as holder:
        holder.execute("LOCK ingest.commits")
        process = stored.start("search", "leak")
        eventually(lambda: "search --build-index" in process.log())
    assert process.wait() == 0


def test_commits_are_stored_during_a_build_and_after_one_that_was_killed(pipeline, host, repo):
    building = "SELECT pid FROM pg_stat_progress_create_index WHERE datname = current_database()"
    url = host.add("repo", GitRepository(repo))
    # No message is too much for the index: this one's words would make a tsvector of many MB.
    huge = "".join(f"{chr(0x20000 + n % 40_000)}{n // 40_000}_{n} " for n in range(200_000))
    with closing(Database(pipeline.settings)) as database:
        with pipeline.connect() as old, old.transaction():
            old.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            build = pipeline.start("search", "--build-index")  # it waits for that snapshot
            pid = eventually(lambda: pipeline.value(building))
            shas = [repo.commit("A leak\n")]
            pipeline.ingest(url)
            pipeline.rows("SELECT pg_terminate_backend(%s)", pid)
            assert build.wait() == 1
        try:
            assert search_index.build(database) and not search_index.build(database)
            shas.insert(0, repo.commit(f"Another leak\n\n{huge}"))
            pipeline.ingest(url)
            assert pipeline.column("SELECT sha FROM git.search('leak')") == shas
        finally:
            search_index.drop(database)
