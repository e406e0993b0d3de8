"""git.commit_people. Git's shortlog is the judge of mailmaps."""

import os
import random
import re
from collections import Counter
from contextlib import closing

import pytest

from tests.models.sql.conftest import Crawled
from tests.support.histories import Repo
from worker.control import people
from worker.db import mailmaps
from worker.db.connection import Database
from worker.formats import mailmap

UUID = "736b8ea6-26fd-11df-bfd4-992fa37f6226"
NAMES = ["Ana", "ANA", "Ana Ávila", "Ana ávila", "Bo"]
ADDRESSES = ["ana@example.org", "Ana@Example.org", "ana@old.example", "bo@example.org", ""]
BOTS = [
    "angle-autoroll <angle-autoroll@skia-public.iam.gserviceaccount.com>",
    "Angle LUCI CQ <angle-scoped@luci-project-accounts.iam.gserviceaccount.com>",
    "dependabot[bot] <49699333+dependabot[bot]@users.noreply.github.com>",
    "github-actions[bot] <actions@example.org>",
    "Commit Bot <commit-bot@chromium.org>",
    "Gopher Robot <gobot@golang.org>",
    "Gerrit Code Review <gerrit@wikimedia.org>",
    "GitHub <noreply@github.com>",
    "gitbuildkicker <android-build@google.com>",
    "Nightly <release_bot@example.org>",
]
HUMANS = [
    "Abbott <abbott@example.org>",
    "Botha <botha@example.org>",
    "Gerrit <gerrit@example.org>",
    "Jenkins <jenkins@example.org>",
    "Roller <roller@robot.example>",
    "Cy <1+cy@users.noreply.github.com>",
]
TRAILERS = """Change

Reviewed-by: Bo <bo@example.org>
Reviewed-by: B. <BO@example.org>
REVIEWED-BY: Cy <cy@example.org>, Doe, Di <di@example.org> # for the tests
Reviewed-by: eve@example.org, fay@example.org
Reviewed-by: Gus
Reviewed-by:
Reviewed-on: https://review.example.org/1
Signed-off-by: Hal <hal@example.org>
Co-authored-by: Bo <bo@example.org>
Co-developed-by: <ana@old.example>
"""


@pytest.fixture(scope="module")
def team(postgres, tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("team") / "repo.git")
    for name in NAMES:
        for address in ADDRESSES:
            repo.commit(author=f"{name} <{address}>", committer=f"Bo <{address}>")
    for person in BOTS + HUMANS:
        repo.commit(author=person, branch="others", case=person)
    repo.commit(TRAILERS, branch="others", case="trailers")
    repo.commit(author=f"ana <ana@example.org@{UUID}>", branch="others", case="svn")
    repo.commit(author=f"root <root@{UUID}>", branch="others", case="svn user")
    repo.commit(author=None, branch="others", case="no author")
    with postgres.cluster() as cluster:
        yield Crawled(cluster, repo)


@pytest.fixture
def tx(team):
    with closing(Database(team.cluster.settings)) as database, database.transaction() as tx:
        yield tx
        tx.connection.rollback()


def use(tx, own="", repositorys=""):
    mailmaps.replace(tx, None, mailmap.read(own.splitlines()).entries)
    id_ = tx.value("SELECT id FROM ingest.repositories")
    mailmaps.replace(tx, id_, mailmap.read(repositorys.splitlines()).entries)


def ask(tx, team, case, role="author", columns="name, email"):
    query = f"SELECT {columns} FROM git.commit_people WHERE sha = %(sha)s AND role = %(role)s"
    return tx.rows(query, sha=team.repo.cases[case], role=role)


def assert_agrees_with_shortlog(tx, team, tmp_path, own="", repositorys=""):
    use(tx, own, repositorys)
    (tmp_path / "own").write_text(own)
    blob = team.repo.write("blob", repositorys)
    settings = ["-c", f"mailmap.file={tmp_path / 'own'}", "-c", f"mailmap.blob={blob}"]
    for role in ("author", "committer"):
        listing = team.repo.git(*settings, "shortlog", "-sne", f"--group={role}", "main")
        ours = tx.column(
            """SELECT format('%%s <%%s>', name, email) FROM git.commit_people
               WHERE role = %(role)s AND sha = ANY (%(shas)s)""",
            role=role,
            shas=list(team.history("main")),
        )
        assert Counter(ours) == {who: int(n) for n, who in re.findall(r"(\d+)\t(.*)", listing)}


@pytest.mark.parametrize("whose", ["own", "repositorys"])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "Ana Proper <ANA@example.org>",
        "<proper@example.org> <ana@old.example>",
        "Ana Proper <proper@example.org> <ana@example.org>",
        "Ana Proper <proper@example.org> aNa <ana@example.org>",
        "# Bo <ana@example.org>\n\n  Bo  <b@example.org>\t<> # none\nno address\nX <>\nY <y",
    ],
)
def test_each_of_gits_forms_counts_as_in_shortlog(tx, team, tmp_path, whose, text):
    assert_agrees_with_shortlog(tx, team, tmp_path, **{whose: text})


def test_lines_that_overlap_in_two_mailmaps_count_as_in_shortlog(tx, team, tmp_path):
    pick = random.Random(14)

    def line():
        new_name, old_name = (pick.choice(["", pick.choice(NAMES)]) for _ in range(2))
        old = pick.choice(["", *[f"{old_name} <{pick.choice(ADDRESSES)}>"] * 2])
        return f"{new_name} <{pick.choice(ADDRESSES)}> {old}\n"

    for _ in range(int(os.environ.get("TEST_MAILMAPS", "40"))):
        own, repositorys = ("".join(line() for _ in range(pick.randrange(9))) for _ in range(2))
        assert_agrees_with_shortlog(tx, team, tmp_path, own, repositorys)


def test_a_repositorys_mailmap_applies_to_it_alone(tx, team):
    use(tx, repositorys="Ana Proper <ana@example.org>")
    tx.run("""
        WITH fork AS (INSERT INTO ingest.repositories (url, host, name)
                      VALUES ('fork', '', '') RETURNING id)
        INSERT INTO ingest.repository_commits SELECT c.id, fork.id FROM ingest.commits c, fork""")
    found = ask(tx, team, "svn", columns="repository, name")
    assert dict(found) == {team.url: "Ana Proper", "fork": "ana"}


def test_subversions_uuid_is_dropped_and_a_mailmap_may_spell_it_or_not(tx, team):
    assert ask(tx, team, "svn") == [("ana", "ana@example.org")]
    assert ask(tx, team, "svn user") == [("root", "root")]
    use(tx, f"Ana Proper <ana@example.org>\nBo <bo@example.org> <root@{UUID}>\nNot Bo <root>")
    assert ask(tx, team, "svn") == [("Ana Proper", "ana@example.org")]
    assert ask(tx, team, "svn user") == [("Bo", "bo@example.org")]


def test_trailers_name_each_reviewer_and_co_author_once(tx, team):
    assert ask(tx, team, "trailers", "reviewer") == [
        ("Bo", "bo@example.org"),
        ("Cy", "cy@example.org"),
        ("Doe, Di", "di@example.org"),
        (None, "eve@example.org"),
        (None, "fay@example.org"),
        ("Gus", None),
    ]
    use(tx, "Bo <bo@example.org> <ana@old.example>")
    assert ask(tx, team, "trailers", "co-author") == [("Bo", "bo@example.org")]


def test_a_commit_with_no_author_has_no_such_row(tx, team):
    assert ask(tx, team, "no author") == []
    assert ask(tx, team, "no author", "committer") == [("Lars Lander", "lars@example.org")]


def bots(tx, team):
    return [who for who in BOTS + HUMANS if ask(tx, team, who, columns="is_bot") == [(True,)]]


def test_the_rule_knows_bots_from_people_with_such_names(tx, team):
    assert bots(tx, team) == BOTS
    assert tx.value("SELECT count(*) FROM git.commit_people WHERE is_bot IS NULL") == 0


def test_a_user_extends_the_rule_and_makes_exceptions(tx, team):
    people.mark(tx, ["JENKINS", "*@robot.example", "b_tha", "%", "\\"], is_bot=True)
    people.mark(tx, ["*[bot]", "roller"], is_bot=False)
    assert bots(tx, team) == [who for who in BOTS if "[bot] " not in who] + [HUMANS[3]]
