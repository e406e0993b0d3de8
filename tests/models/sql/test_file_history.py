import pytest

from tests.models.sql.asking import HISTORY, ask, forget, refusal
from tests.support.gitiles import GitRepository
from tests.support.histories import START, SYMLINK


def lines(word, count=30):
    return "".join(f"{word} {n}\n" for n in range(count))


def test_a_files_history_is_that_of_git_log_follow(pipeline, host, repo):
    repo.commit(files={"a": lines("a"), "gone": lines("gone"), "link": "text\n"})
    fork = repo.commit(files={"a": lines("a", 31)})
    side = repo.commit(files={"a": lines("a", 32)}, parents=[fork], branch="side")
    repo.commit(files={"gone": None, "link": (SYMLINK, "a")})
    repo.commit(files={"a": lines("a", 32)}, parents=[repo.tip(), side])
    repo.commit(files={"a": None, "b": lines("a", 33)}, time=START - 500)
    repo.commit(files={"b": lines("a", 34)}, time=START + 10**6)
    repo.commit(files={"a": lines("another a"), "gone": lines("back")})
    repo.branch("release", repo.commit(files={"b": None, "c": lines("a", 34), "d": lines("a", 34)}))
    repo.commit(files={"c": lines("a", 35)})
    repo.commit(files={"c": None, "b": lines("a", 35)})
    repo.commit(files={"c": lines("a", 36)}, branch="release")
    repo.commit(files={"a": lines("unmerged")}, branch="side")
    url = host.add("files", GitRepository(repo))
    pipeline.ingest(url)

    with pipeline.connect() as connection:
        for revision in (None, "release", "side", "main~4"):
            for path in ("a", "b", "c", "d", "gone", "link", "never"):
                log = ("log", "--follow", "--format=%H", revision or "HEAD", "--", path)
                found = ask(connection, HISTORY, url, path, revision)
                assert list(dict.fromkeys(found)) == repo.git(*log).split(), (revision, path)


def test_its_rows_are_those_of_file_changes(project, draft):
    query = "SELECT change, old_path, path, lines_added FROM git.file_history(%s, 'net/socket.cc')"
    assert draft.execute(query, [project.url]).fetchall() == [
        ("modify", "net/socket.cc", "net/socket.cc", 1),
        ("rename", "net/sock.cc", "net/socket.cc", 0),
        ("modify", "net/sock.cc", "net/sock.cc", 2),
        ("add", None, "net/sock.cc", 20),
    ]


def test_a_path_that_writers_added_several_times_has_one_history(project, draft):
    def answers():
        by_path = "SELECT * FROM git.file_changes WHERE path = 'net/sock.cc' ORDER BY sha"
        history = ask(draft, HISTORY, project.url, "net/socket.cc", None)
        return draft.execute(by_path).fetchall(), history

    before = answers()
    draft.execute("""
        INSERT INTO ingest.paths SELECT -1000 * commit_id - position, path
        FROM ingest.file_changes JOIN ingest.paths ON id = path_id;
        UPDATE ingest.file_changes SET path_id = -1000 * commit_id - position""")
    assert answers() == before and [len(rows) for rows in before] == [3, 4]


def test_it_finds_the_path_by_index_whatever_the_callers_collation(project, draft):
    scans = "SELECT pg_stat_get_xact_numscans('ingest.paths_whole'::regclass)"
    (before,) = ask(draft, scans)
    query = "SELECT f.sha FROM git.refs r, git.file_history(r.repository, 'ui/view.cc', r.sha) f"
    assert ask(draft, query) and ask(draft, scans) > [before]


@pytest.mark.parametrize("lacking", ["the commit", "its files"])
def test_it_names_a_commit_that_may_have_changed_the_file(project, draft, lacking):
    sha = project.repo.cases["roll"]
    if lacking == "the commit":
        forget(draft, [sha])
    else:
        draft.execute("UPDATE ingest.commits SET files_known = false WHERE sha = %s", [sha])
    assert sha in refusal(draft, "P0002", HISTORY, project.url, "net/socket.cc", None)
    assert len(ask(draft, HISTORY, project.url, "net/sock.cc", "v1.1")) == 3
