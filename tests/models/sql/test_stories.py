"""git.story, git.fix_status and git.log, on the cases that real histories taught."""

import pytest

from tests.models.sql.asking import ask, forget, refusal
from tests.support.gitiles import GitRepository
from tests.support.releases import footers

STORY = "SELECT * FROM git.story(%s, %s)"
STATUS = "SELECT * FROM git.fix_status(%s, %s)"
LOG = "SELECT sha, reverted_by, net FROM git.log(%s, %s, %s)"
STALE = "ab" * 20


def named(repo, rows):
    names = {sha: case for case, sha in repo.cases.items()}
    return [tuple(names.get(value, value) for value in row) for row in rows]


def story(cluster, repo, case, url="team/project"):
    return named(repo, cluster.rows(STORY, url, repo.cases[case]))


def status(released, case):
    rows = released.cluster.rows(STATUS, released.url, released.repo.cases[case])
    return {ref.split("/", 2)[2]: tuple(rest) for ref, *rest in named(released.repo, rows)}


def test_a_revert_that_names_no_commit_is_found_by_its_files(released):
    assert status(released, "fix")["m144"] == ("reverted", "unfix-144", "files")


def test_a_pick_with_no_line_and_a_new_change_id_is_found_by_its_author(released):
    found = status(released, "fix")
    assert found["m148"] == ("has", "fix-148", "author")
    assert found["m149"] == ("has", "fix-149", "author")
    assert found["main"] == ("has", "fix", None)


def test_a_namesake_with_no_path_in_common_and_a_stacked_change_are_no_copies(released):
    assert status(released, "fix")["m151"] == ("lacks", None, None)
    assert story(released.cluster, released.repo, "stacked") == [
        ("stacked", "original", None, None)
    ]


@pytest.mark.parametrize("case", ["fix-144", "fix-148", "unfix-144"])
def test_any_member_gives_the_same_status_as_the_original(released, case):
    assert status(released, case) == status(released, "fix")


@pytest.mark.parametrize("case", ["rows", "pick-m150", "revert-m151", "reland-m150"])
def test_a_story_has_the_picks_reverts_and_relands_of_every_branch(released, case):
    assert story(released.cluster, released.repo, case) == [
        ("rows", "original", None, None),
        ("pick-m150", "cherry-pick", "rows", "message"),
        ("revert-m150", "revert", "pick-m150", "message"),
        ("reland-m150", "reland", "revert-m150", "message"),
        ("pick-m151", "cherry-pick", "rows", "message"),
        ("revert-m151", "revert", "pick-m151", "message"),
        ("reland-m151", "reland", "revert-m151", "message"),
    ]


def test_a_revert_of_four_commits_is_in_four_stories_and_joins_none(released):
    cluster, repo = released.cluster, released.repo
    assert story(cluster, repo, "part-0") == [
        ("part-0", "original", None, None),
        ("revert-4", "revert", "part-0", "message"),
    ]
    assert story(cluster, repo, "part-2")[2:] == [("part-2-again", "reland", "part-2", "subject")]
    verdicts = [status(released, f"part-{number}")["main"][0] for number in range(4)]
    assert verdicts == ["reverted", "reverted", "has", "reverted"]
    with cluster.connect() as connection:
        message = refusal(connection, "P0003", STATUS, released.url, repo.cases["revert-4"])
    assert all(repo.cases[f"part-{number}"] in message for number in range(4))


def test_a_release_has_a_fix_by_its_change_id(released):
    found = status(released, "link")
    assert found["gopls/v0.15.1"][0] == "lacks"
    assert found["gopls/v0.15.2"] == ("has", "link-15", "change-id")


def test_net_has_neither_what_was_reverted_by_review_number_nor_what_had_shipped(released):
    rows = released.cluster.rows(LOG, released.url, "gopls/v0.15.2", "gopls/v0.16.0")
    assert [sha for sha, *_ in rows] == released.repo.git("rev-list", "gopls-15..main").split()
    rows = named(released.repo, rows)
    assert ("tokens", "no-tokens", False) in rows and ("link", None, False) in rows
    assert ("part-2", None, False) in rows and ("part-3", "revert-4", False) in rows
    assert [sha for sha, _, net in rows if net] == [
        "hover",
        "part-2-again",
        "rows",
        "stacked",
        "fix",
    ]


def test_a_revert_of_what_the_old_end_has_is_a_net_change(released):
    rows = released.cluster.rows(LOG, released.url, "m148", "m144")
    assert named(released.repo, rows) == [
        ("unfix-144", None, True),
        ("fix-144", "unfix-144", False),
    ]


def test_a_ref_whose_history_is_cut_short_is_unknown_unless_a_member_decides(released):
    with released.cluster.connect() as connection, connection.transaction(force_rollback=True):
        forget(connection, [released.repo.cases["root"]])
        rows = connection.execute(STATUS, [released.url, released.repo.cases["rows"]])
        found = {ref: verdict for ref, verdict, *_ in rows}
    assert (found["refs/heads/m150"], found["refs/heads/m148"]) == ("has", "unknown")


def test_ties_do_not_depend_on_the_order_in_which_commits_were_stored(released, pipeline, host):
    repo = released.repo
    url = host.add("other", GitRepository(repo))
    newest_first = repo.git("rev-list", "--all").split()
    for start in range(3):
        pipeline.ingest(*newest_first[start::3], repo=url)
    with pipeline.connect() as shuffled, released.cluster.connect() as crawled:
        for sha in newest_first:
            expected = crawled.execute(STORY, [released.url, sha]).fetchall()
            assert shuffled.execute(STORY, [url, sha]).fetchall() == expected


def test_net_needs_the_way_back_and_nothing_below_the_merge_base(pipeline, host, repo):
    both, once, _, _ = repo.commits(4)
    repo.branch("old", repo.tip())
    unfetched = repo.commit(parents=[repo.tip()], branch="elsewhere")
    for branch, text, case in [
        ("old", f"Undo\n\nThis reverts commit {both}.\n", None),
        ("old", f"Fix\n\n(cherry picked from commit {unfetched})\n", None),
        ("main", f"Undo it here\n\nThis reverts commit {both}.\n", "both"),
        ("main", f"Undo another\n\nThis reverts commit {once}.\n", "once"),
        ("main", f"Fix here\n\n(cherry picked from commit {unfetched})\n", "shipped"),
    ]:
        repo.commit(text, branch=branch, case=case)
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(f"{url}/+log/old..main")
    assert [net for *_, net in pipeline.rows(LOG, url, "old", "main")] == [None] * 3
    pipeline.ingest(f"{url}/+log/main..old")
    assert pipeline.value("SELECT count(*) FROM git.commits") == 5
    rows = named(repo, pipeline.rows(LOG, url, "old", "main"))
    assert rows == [("shipped", None, False), ("once", None, True), ("both", None, False)]
    assert story(pipeline, repo, "once", url) == [("once", "revert", once, "message")]


def test_awkward_ties(pipeline, host, repo):
    def land(case, text, files, **arguments):
        return repo.commit(text, files, case=case, **arguments)

    lines = "".join(f"line {number}\n" for number in range(20))
    land("root", "Begin\n", {"old": lines, "a": "0\n"})
    land("far", "Set a\n", {"a": "1\n"})
    land("reset", "Set a back, with no word of it\n", {"a": "0\n"})
    land("near", "Set a again\n", {"a": "1\n"})
    land("by-files", 'Revert "Set a"\n', {"a": "0\n"})
    land("move", "Move\n", {"old": None, "new": lines})
    land("move-back", 'Revert "Move"\n', {"old": lines, "new": None})
    land("two", "Add two\n", {"b": "1\n", "c": "1\n"})
    land("in-part", 'Revert "Add two"\n', {"b": None})
    land("rebased", "Tune d\n", {"d": "1\n"})
    land("stale", f'Revert "Tune d"\n\nThis reverts commit {STALE}.\n', {"d": "2\n"})
    land("kept-id", f"Tune e\n\n{footers('e', 1)}", {"e": "1\n"})
    land("same-id", f'Revert "Tune e"\n\n{footers("e", 2)}', {"e": "2\n"})
    land("never-reverted", 'Reland "Add two"\n', {"b": "2\n"})
    blocker = footers("e", 5).replace("Change-Id", "Merged-In")
    land("unrelated", f"Mend the build\n\n{blocker}", {"g": "1\n"}, author="Bo <bo@example.org>")
    land("hen", f"Hen\n\nThis reverts CL 4.\n\n{footers('hen', 3)}", {"f": "1\n"})
    land("egg", f"Egg\n\nThis reverts CL 3.\n\n{footers('egg', 4)}", {"f": None})
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    tied = {row for case in repo.cases for row in story(pipeline, repo, case, url) if row[2]}
    assert tied == {
        ("by-files", "revert", "near", "files"),
        ("move-back", "revert", "move", "files"),
        ("stale", "revert", "rebased", "subject"),
        ("egg", "revert", "hen", "message"),
    }


def test_rules_that_need_no_request(pipeline, host, repo):
    def land(case, text, *paths, **arguments):
        files = dict.fromkeys(paths, f"{len(repo.cases)}\n")
        return repo.commit(text, files, case=case, **arguments)

    def undo(title, sha):
        return f'Revert "{title}"\n\nThis reverts commit {sha}'

    old = land("bystander", f"Mend the build\n\n{footers('build', 23)}", "build")
    tags = land("tags", "Support tags\n", "tags")
    land("no-tags", undo("Support tags", tags), "tags")
    land("tags-again", "Support tags\n\nThis is a reland of CL 23.\n", "tags")
    land("namesake", "Support tags\n", "elsewhere")
    land("squash", f"Add a feature\n\nThis reverts commit {old}.\n", "feature")
    land("no-aes", undo("Use AES", land("aes", "Use AES\n", "aes")), "aes")
    land("nested", 'Revert "Revert "Use AES""\n', "aes")
    one, two = land("one", "One\n", "p256"), land("two", "Two\n", "p256")
    land("both", f"Go back\n\nI had to revert these CLs:\n\n* {one}\n* {two[:10]} Two\n", "p256")
    base = repo.tip()
    side = land("side", "Use a flag\n", "flag", parents=[base], branch=None)
    merge = land("merge", "Merge it\n", "flag", parents=[base, side])
    land("unmerge", f"{undo('Merge it', merge)}, reversing\nchanges made to {base}.\n", "flag")
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    stories = {case: story(pipeline, repo, case, url) for case in repo.cases}
    assert {row for rows in stories.values() for row in rows if row[2]} == {
        ("no-tags", "revert", "tags", "message"),
        ("tags-again", "reland", "tags", "subject"),
        ("no-aes", "revert", "aes", "message"),
        ("nested", "reland", "no-aes", "subject"),
        ("both", "revert", "one", "message"),
        ("both", "revert", "two", "message"),
        ("unmerge", "revert", "merge", "message"),
        ("unmerge", "revert", "side", "message"),
    }
    assert stories["tags"] == stories["tags-again"] and len(stories["side"]) == 2
    net = [case for case, _, net in named(repo, pipeline.rows(LOG, url, old, "main")) if net]
    assert net == ["nested", "squash", "namesake", "tags-again"]


def test_review_notes_are_stored_and_stay_out_of_answers(pipeline, host, repo):
    trailer = footers("fix", 1)
    text = f"Create change\n\nUploaded the leak's fix.\n\nPatch-set: 1\n{trailer}"
    note = repo.commit(text, {}, branch="refs/changes/01/1/meta", author="Gerrit User <1@gerrit>")
    fix = repo.commit(f"Fix a leak\n\n{trailer}")
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url, refs=("main", "refs/changes/*/meta"))
    assert set(pipeline.column("SELECT sha FROM git.commits")) == {note, fix}
    assert pipeline.rows(STORY, url, fix) == [(fix, "original", None, None)]
    assert pipeline.column(STORY, url, note) == [note]
    assert pipeline.column(STATUS, url, fix) == ["refs/heads/main"]
    assert pipeline.column("SELECT sha FROM git.search('leak')") == [fix]
    assert pipeline.column("SELECT DISTINCT sha FROM git.commit_people") == [fix]


def test_a_change_id_ties_commits_only_within_one_repository(pipeline, host, repo, tmp_path):
    other = type(repo)(tmp_path / "other.git")
    sha = repo.commit(f"One\n\n{footers('shared', 1)}")
    other.commit(f"One\n\nThis reverts commit {sha}.\n\n{footers('shared', 1)}")
    urls = [host.add(name, GitRepository(one)) for name, one in (("a", repo), ("b", other))]
    pipeline.ingest(*urls)
    assert pipeline.rows(STORY, urls[0], sha) == [(sha, "original", None, None)]


def test_a_change_id_that_a_tool_stamped_on_everything_ties_nothing(pipeline, host, repo):
    shas = [repo.commit(f"Import\n\n{footers('all', 1)}", {}) for _ in range(201)]
    url = host.add("repo", GitRepository(repo))
    pipeline.ingest(url)
    assert pipeline.column(STORY, url, shas[0]) == shas[:1]


def test_commits_of_is_git_rev_list(tangle):
    with tangle.cluster.connect() as connection:
        for sha in tangle.shas[::200]:
            query = "SELECT sha, parents FROM git.commits_of(%s, %s)"
            rows = connection.execute(query, [tangle.url, sha]).fetchall()
            places = {sha: place for place, (sha, _) in enumerate(rows)}
            assert len(rows) == len(places) and set(places) == tangle.history(sha)
            assert all(places[parent] > places[sha] for sha, parents in rows for parent in parents)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("team/projct", "no stored repository is named 'team/projct' (near names: team/project)"),
        ("Project", "no stored repository is named 'Project' (near names: team/project)"),
        ("zlib", "no stored repository is named 'zlib'"),
        ("https://example.org/team/project", "is not stored (near names: http://127.0.0.1:"),
    ],
)
def test_an_unknown_repository_is_reported_as_that_with_near_names(released, name, message):
    with released.cluster.connect() as connection:
        said = refusal(connection, "P0002", "SELECT git.resolve(%s, 'main')", name)
    assert message in said and ("near" in said) == ("near" in message)


BUGS = {
    "330910097": [
        "b/330910097",
        "B:330910097",
        "chromium:330910097",
        "angleproject:330910097",
        "http://b/330910097#comment3",
        "https://issues.chromium.org/issues/330910097",
        "https://issuetracker.google.com/330910097",
        "anglebug.com/330910097",
    ],
    "123": [
        "chromium:123",
        "crbug.com/123",
        "https://bugs.chromium.org/p/chromium/issues/detail?id=123",
    ],
    "v8:123": [
        "V8:123",
        "v8:#123",
        "crbug.com/v8/123",
        "https://code.google.com/p/v8/issues/detail?id=123",
    ],
    "golang/go#123": ["https://github.com/golang/go/issues/123", "go.dev/issue/123"],
    "T123": ["https://phabricator.wikimedia.org/T123"],
    "CVE-2026-42503": ["cve-2026-42503", "https://www.cve.org/CVERecord?id=CVE-2026-42503"],
    "GHSA-cfgh-jmpq-rvwx": ["ghsa-CFGH-jmpq-rvwx", "github.com/advisories/GHSA-cfgh-jmpq-rvwx"],
    "#123": [],
    "QTBUG-123": ["qtbug-123"],
}


def test_a_bug_has_one_key_however_it_is_spelled(released):
    with released.cluster.connect() as connection:
        for key, spellings in BUGS.items():
            keys = ask(connection, "SELECT git.bug_key(unnest(%s::text[]))", [key, *spellings])
            assert keys == [key] * (len(spellings) + 1)


def test_an_advisory_is_a_bug(pipeline, host, repo):
    sha = repo.commit("Mend GHSA-cfgh-jmpq-rvwx\n\nFixes CVE-2026-42503\n")
    pipeline.ingest(host.add("repo", GitRepository(repo)))
    mentions = "SELECT sha, fixes FROM git.bug_mentions(%s)"
    assert pipeline.rows(mentions, "cve-2026-42503") == [(sha, True)]
    assert pipeline.rows(mentions, "GHSA-cfgh-jmpq-rvwx") == [(sha, False)]


def test_a_bug_is_found_in_every_spelling(released):
    rows = released.cluster.rows("SELECT sha, bug FROM git.bug_mentions('crbug.com/330910097')")
    assert set(named(released.repo, rows)) == {
        ("link", "b/330910097"),
        ("link-15", "b/330910097"),
        ("hover", "chromium:330910097"),
    }
