"""`contains`, where history alone would be wrong or cannot be sure."""

from tests.support.gitiles import GitRepository, faults
from tests.support.histories import SYMLINK
from tests.web.client import BEARER
from tests.web.programs import document, text_of
from worker import limits
from worker.questions import ask, contains

CONTAINS = "SELECT ref, status, sha, confirmed, paths FROM git.contains(%s, %s)"


def code(name, state="old", *, more=""):
    """A file, with a few lines in the middle that the change replaces."""
    middle = "".join(f"  {state}_step_{n}_of_{name}();\n" for n in range(4)) if state else ""
    head, tail = ("".join(f"{part}_{name}_{n}();\n" for n in range(9)) for part in ("head", "tail"))
    return head + middle + tail + more


class History:
    """Each change has files of its own. `release` forks before all of them."""

    def __init__(self, repo):
        self.repo = repo
        names = "plain port squash1 squash2 hand part1 part2 dropped rewritten again renamed merged"
        files = {name: code(name) for name in names.split()}
        files |= {name: code(name, "") for name in ("moved", "guard")} | {"image": b"\0old"}
        repo.commit("Begin\n", files | {"huge": "x" * limits.FILE_BYTES + "old\n"})
        repo.branch("release", repo.tip())
        self._ports()
        self._undoings()
        self._rewrites()
        self._merges()

    def land(self, case, *names, state="new", more="", title=None, **options):
        files = {name: code(name, state, more=more) for name in names} | options.pop("files", {})
        return self.repo.commit(title or f"Change {case}\n", files, case=case, **options)

    def _ports(self):
        self.land("plain", "plain")
        self.land("port", "port")
        self.land("ported", "port", more="only_here();\n", branch="release")
        self.land("squash", "squash1")
        self.land("squashed", "squash1", "squash2", more="besides();\n", branch="release")
        self.land("binary", files={"image": b"\0new"})
        self.land("binary-ported", files={"image": b"\0new"}, branch="release")
        self.land("large", files={"huge": "x" * limits.FILE_BYTES + "new\n"})
        self.land("large-later", files={"huge": "x" * limits.FILE_BYTES + "new\nmore\n"})

    def _undoings(self):
        self.land("hand", "hand")
        self.land("hand-later", "hand", more="later();\n")
        self.land("by-hand", "hand", state="old", more="later();\n")
        self.land("hand-last", "hand", state="old", more="last();\n")
        self.land("guard", "guard")
        self.land("unguarded", "guard", state="", more="tidy();\n")
        self.land("part", "part1", "part2")
        self.land("in-part", "part2", state="old", more="later();\n")
        self.land("twice", files={"hunks": code("one") + code("two")})
        self.land("hunks", files={"hunks": code("one", "new") + code("two", "new")})
        self.land("one-hunk", files={"hunks": code("one", "new") + code("two")})
        again = self.land("again", "again")
        self.land("out", "again", state="old", title=f"Undo\n\nThis reverts commit {again}.\n")
        self.land("back", "again", more="mended();\n")
        self.land("renamed", "renamed")
        self.land("rename", files={"renamed": None, "lib/other": code("renamed", "new")})
        self.land("undone-there", files={"lib/other": code("renamed", more="later();\n")})

    def _rewrites(self):
        self.land("rewritten", "rewritten")
        self.land("rewrite", "rewritten", state="other")
        self.land("moved", "moved")
        self.land("move", "moved", state="", files={"elsewhere": code("moved", "new")[120:-120]})
        self.land("swept", files={"old/one": code("one")})
        self.land("more", files={f"old/{n}": code(f"more{n}") for n in range(3)})
        self.land("sweep", files=dict.fromkeys(["old/one", "old/0", "old/1", "old/2"]))
        self.land("icon", files={"icons/0": b"\0"})
        self.land("icons", files={f"icons/{n}": b"\0%d" % n for n in (1, 2)})
        self.land("no-icons", files={f"icons/{n}": None for n in range(3)})

    def _merges(self):
        repo = self.repo
        repo.tag("before-merges", repo.tip())
        side = self.land("dropped", "dropped", parents=[repo.tip()], branch=None)
        self.land("ours", parents=[repo.tip(), side])
        side = self.land("merged", "merged", parents=[repo.tip()], branch=None)
        self.land("merge", "merged", parents=[repo.tip(), side])


def check(cluster, url, *shas, refs=()):
    with cluster.enqueue_through.transaction() as tx:
        for sha in shas:
            ask.queue(tx, contains.Question(url, sha, refs))
    cluster.wait_until_idle()


def content_requests(host):
    return sum(r.query.get("format") == "TEXT" and "HEAD" not in r.path for r in host.requests)


# By change: the status, deciding commit, confirmation and missing files, on main and on release.
LACKS = ("lacks", None, True, [])
EXPECTED = {
    "plain": [("has", "plain", True, []), LACKS],
    "port": [("has", "port", True, []), ("has", "ported", True, [])],
    "squash": [("has", "squash", True, []), ("has", "squashed", True, [])],
    "binary": [("has", "binary", True, []), ("has", "binary-ported", True, [])],
    "large": [("has", "large", False, []), LACKS],
    "hand": [("reverted", "by-hand", True, []), LACKS],
    "guard": [("reverted", "unguarded", True, []), LACKS],
    "part": [("partial", "in-part", True, ["part2"]), LACKS],
    "hunks": [("partial", "one-hunk", True, ["hunks"]), ("lacks", None, False, [])],
    "again": [("has", "back", True, []), LACKS],
    "renamed": [("reverted", "undone-there", True, []), LACKS],
    "rewritten": [("has", "rewritten", False, []), LACKS],
    "moved": [("has", "moved", False, []), LACKS],
    "swept": [("has", "swept", False, []), LACKS],
    "icon": [("has", "icon", False, []), LACKS],
    "dropped": [("reverted", "ours", True, []), LACKS],
    "merged": [("has", "merged", True, []), LACKS],
    "merge": [("has", "merge", True, []), LACKS],
}


def test_the_files_decide_and_what_they_said_is_kept(pipeline, host, repo):
    History(repo)
    url, names = host.add("repo", GitRepository(repo)), {v: k for k, v in repo.cases.items()}
    pipeline.ingest(url)
    unread = "SELECT bool_or(checked OR confirmed) FROM git.contains(%s, %s)"
    assert pipeline.value(unread, url, repo.cases["hand"]) is False
    shas = [repo.cases[case] for case in EXPECTED]
    check(pipeline, url, *shas)

    def answers(case):
        rows = pipeline.rows(CONTAINS, url, repo.cases[case])[:2]
        return [(status, names.get(sha), *rest) for _, status, sha, *rest in rows]

    assert {case: answers(case) for case in EXPECTED} == EXPECTED
    before = content_requests(host)
    printed = pipeline.run("contains", repo.cases["part"]).stdout
    in_part = repo.cases["in-part"][:10]
    assert printed.startswith(f"main has only a part of it ({in_part}), confirmed by the files.")
    assert printed.endswith("it is missing from:\n  part2\n")
    assert content_requests(host) == before

    repo.commit()  # a branch that moves keeps what was learnt, and is no longer confirmed
    pipeline.ingest(url)
    assert answers("hand")[0] == ("reverted", "by-hand", False, [])


def test_a_limit_serves_the_default_branch_and_the_newest_releases_first(pipeline, host, repo):
    names = [f"file{n}" for n in range(40)]
    repo.commit("Begin\n", {name: code(name) for name in names})
    change = repo.commit("Change\n", {name: code(name, "new") for name in names})
    for number in range(8):
        later = {name: code(name, "new", more=f"v{number}();\n") for name in names}
        repo.tag(f"v{number}", repo.commit(files=later))
    repo.commit(files={name: code(name, "new", more="last();\n") for name in names})
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    confirmed = "SELECT split_part(ref, '/', 3) FROM git.contains(%s, %s) WHERE confirmed"
    for _ in range(2):
        check(pipeline, url, change)
        assert pipeline.column(confirmed, url, change) == ["main", "v4", "v5", "v6", "v7"]
        assert content_requests(host) == 1 + 40 * 6
    check(pipeline, url, change, refs=("v0",))
    assert "v0" in pipeline.column(confirmed, url, change)
    assert content_requests(host) == 1 + 40 * 7


def test_a_file_that_the_host_refuses_confirms_nothing(pipeline, host, repo):
    repo.commit("Begin\n", {"a": code("a")})
    change = repo.commit("Change\n", {"a": code("a", "new")})
    later = repo.commit("Later\n", {"a": code("a", "new", more="later();\n")})
    url = host.add("repo", GitRepository(repo))
    host.before = lambda request: faults.Status(403) if f"{later}/a" in request.path else None
    result = pipeline.run("contains", f"{url}/+/{change}")
    assert result.stdout.startswith("main has it, by history alone, files not read.")
    assert "The host did not give a of" in result.stderr
    host.before = None
    assert "confirmed by the files" in pipeline.run("contains", change).stdout


def test_a_history_that_is_cut_short_is_decided_by_the_files(pipeline, host, repo):
    repo.commit("Begin\n", {"a": code("a")})
    change = repo.commit("Change\n", {"a": code("a", "new")})
    repo.commits(2)
    repo.commit(time=repo.now + 10**6)
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url, since=repo.now + 10**5)
    pipeline.ingest(change, repo=url)
    assert pipeline.rows(CONTAINS, url, change) == [("refs/heads/main", "unknown", None, False, [])]
    check(pipeline, url, change)
    assert pipeline.rows(CONTAINS, url, change) == [("refs/heads/main", "has", None, True, [])]


def test_the_commits_page_has_a_button_for_the_files_and_one_for_a_merge(site, surfaces, project):
    made = project()
    repo = made.repo
    base = repo.commit("Begin\n", {"a": code("a")})
    change = repo.commit("Change\n", {"a": code("a", "new")})
    side = repo.commit(parents=[base], branch=None)
    merge = repo.commit("Merge\n", {"a": code("a")}, parents=[change, side])
    site.cluster.run("ingest", made.url)

    def shown(sha, part):
        page = document(site.server.get(f"/commit/{sha}", headers=BEARER).text)
        return " ".join(text_of(page.find(f".//*[@id='{part}']")).split())

    assert "main has it, by history alone, files not read." in shown(change, "refs")
    assert "Check the files" in shown(change, "refs")
    assert shown(merge, "files").startswith("Files A merge. The commits that it brought")
    surfaces.press(f"/commit/{change}")
    site.cluster.wait_until_idle()
    assert f"main has reverted it ({merge[:10]}), confirmed by" in shown(change, "refs")
    assert "Check the files" not in shown(change, "refs")
    assert shown(merge, "files").startswith("Files 1 against the first parent")


def test_show_fetches_a_merges_changes(pipeline, host, repo):
    base, side = repo.commit(), repo.commit(files={"a": "1\n"}, branch="side")
    merge = repo.commit(files={"a": "1\n"}, parents=[base, side])
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    assert "has not been fetched" in pipeline.run("show", merge, "--offline").stdout
    printed = pipeline.run("show", merge).stdout
    assert f"{url}/+log/{base}..{merge}" in printed and "add     a  +1 -0" in printed


def test_net_leaves_out_what_the_old_ends_files_have(pipeline, host, repo):
    history = History(repo)
    history.land("beside", "squash2", state="other")
    url, names = host.add("repo", GitRepository(repo)), {v: k for k, v in repo.cases.items()}
    pipeline.ingest(url)

    def listed(*options):
        found = pipeline.json("log", f"{url}/+log/release..main", "--net", "--json", *options)
        return {names[entry["sha"]] for entry in found["entries"]}, found["unchecked"]

    (by_history, unchecked), (by_files, left) = listed("--offline"), listed()
    assert (by_history - by_files, unchecked, left) == ({"port", "squash", "binary"}, 4, 0)
    in_sql = pipeline.column("SELECT sha FROM git.log(%s, 'release', 'main') WHERE net", url)
    assert {names[sha] for sha in in_sql} == by_files


def test_a_path_lists_the_merges_whose_version_of_it_is_no_parents(pipeline, host, repo):
    def merge(ours, theirs, by_hand):
        base = repo.tip()
        side = repo.commit(files=theirs, parents=[base], branch=None)
        repo.commit(files=theirs | by_hand, parents=[repo.commit(files=ours), side])

    repo.tag("old", repo.commit(files={"lib/a": "0\n", "lib/b": "0\n", "doc": "0\n"}))
    merge({"doc": "1\n"}, {"lib/a": "1\n"}, {})
    merge({"lib/b": "1\n"}, {"lib/a": "2\n"}, {})
    merge({"doc": "2\n"}, {"lib/new": "1\n"}, {"lib/a": "by hand\n", "lib/link": (SYMLINK, "a")})
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)

    def listed(path, *options):
        found = pipeline.json("log", f"{url}/+log/old..main/{path}", "--json", *options)
        return {entry["sha"] for entry in found["entries"]}, found["unread_merges"]

    def in_git(path, *options):
        return set(repo.git("rev-list", *options, "old..main", "--", path).split())

    assert listed("lib", "--offline") == (in_git("lib", "--no-merges"), 3)
    before = content_requests(host)
    assert listed("lib", "--no-merges") == (in_git("lib", "--no-merges"), 0)
    assert content_requests(host) == before
    for path, merges in (("lib", 2), ("lib/a", 1), ("lib/link", 1)):
        assert listed(path) == (in_git(path), 0) and len(in_git(path, "--merges")) == merges
