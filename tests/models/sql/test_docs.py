"""The docs against the database. Their SQL and Python run as printed."""

import re
from pathlib import Path

import pytest

from tests.models.sql.asking import ask, refusal
from tests.support.gitiles import GitRepository

DOCS = Path(__file__).parents[3] / "docs"
SCHEMA = (DOCS / "reference/schema.md").read_text()

_COLUMNS = """
SELECT c.relname, obj_description(c.oid), a.attname,
       replace(format_type(a.atttypid, NULL), 'timestamp with time zone', 'timestamptz'),
       col_description(c.oid, a.attnum)
FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
WHERE c.relnamespace = 'git'::regnamespace ORDER BY c.relname, a.attnum
"""

_FUNCTIONS = """
SELECT format('git.%s(%s)', proname, replace(pg_get_function_arguments(oid), '::text', '')),
       pg_get_function_result(oid), obj_description(oid)
FROM pg_proc WHERE pronamespace = 'git'::regnamespace
"""


def sections(text, level="##"):
    parts = re.split(rf"^{level} (.*)\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


COOKBOOK = sections((DOCS / "howto/cookbook.md").read_text())


def blocks(text, language="sql"):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def table(text):
    rows = re.search(r"(?:^\|.*\n)+", text, re.MULTILINE)[0].splitlines()[2:]
    return [tuple(cell.strip(" `") for cell in row.split("|")[1:-1]) for row in rows]


def test_every_view_and_column_is_documented_with_its_comment(draft):
    views = sections(sections(SCHEMA)["Views"], "###")
    documented = [
        (name.strip("`").removeprefix("git."), text.split("\n")[1], *row)
        for name, text in sorted(views.items())
        for row in table(text)
    ]
    assert documented == draft.execute(_COLUMNS).fetchall()


def test_every_function_is_documented_with_its_comment(draft):
    assert sorted(table(sections(SCHEMA)["Functions"])) == sorted(draft.execute(_FUNCTIONS))


def test_the_diagram_has_every_view_and_joins_by_real_columns(draft):
    columns = {(view, column) for view, _, column, *_ in draft.execute(_COLUMNS)}
    edges = re.findall(r"(\w+) \S+ (\w+) : (\w+)", blocks(SCHEMA, "mermaid")[0])
    assert {view for edge in edges for view in edge[:2]} == {view for view, _ in columns}
    assert {edge[1:] for edge in edges} <= columns


@pytest.mark.parametrize(("name", "view", "condition"), table(sections(SCHEMA)["Indexes"]))
def test_a_documented_look_up_has_an_index(draft, name, view, condition):
    draft.execute("SET LOCAL enable_seqscan = off")
    plan = "\n".join(ask(draft, f"EXPLAIN SELECT * FROM {view} WHERE {condition}"))
    assert re.search(rf"Index Cond: \(+{condition.split()[0]} ", plan), plan
    assert "Seq Scan" not in plan


@pytest.fixture
def reader(draft):
    draft.execute("CREATE ROLE reader")
    draft.execute(blocks(sections(SCHEMA)["Access"])[0])
    draft.execute("SET LOCAL ROLE reader")
    return draft


def test_the_read_grants_open_every_view_and_reading_function(project, reader):
    tip = project.repo.tip()
    calls = [
        "resolve('team/project', 'main')",
        "commits_between('team/project', 'v1.1', 'main')",
        f"is_ancestor('{tip}', '{tip}')",
        "refs_containing('team/project', 'v1.0')",
        "file_history('team/project', 'net/socket.cc')",
        "search('leak')",
        "commits_of('team/project', 'v1.0')",
        "log('team/project', 'v1.1', 'main')",
        "story('team/project', 'v1.1')",
        "fix_status('team/project', 'v1.1')",
        "contains('team/project', 'v1.1')",
        "bug_key('b/4242')",
        "bug_mentions('b/4242')",
        "feed(0, 10)",
        "job_status(1)",
    ]
    # git.enqueue writes, and tests/jobs/dependencies calls git.carried and git.pins.
    assert len(calls) + 3 == len(reader.execute(_FUNCTIONS).fetchall())
    assert ask(reader, "TABLE git.dependency_changes") == []  # the project has no --deps
    views = {row[0] for row in reader.execute(_COLUMNS)} - {"dependency_changes"}
    for source in views | set(calls):
        assert ask(reader, f"SELECT * FROM git.{source}")[0], source


def test_the_read_grants_allow_no_writing_and_nothing_private(reader):
    private = ask(reader, "SELECT tablename FROM pg_tables WHERE schemaname = 'ingest'")
    assert "jobs" in private
    for statement in (
        "SELECT git.enqueue('https://example.org/repo', 'main')",
        "SELECT ingest.extend_mainline(1, '')",
        "DELETE FROM git.commits",
        *(f"TABLE ingest.{name}" for name in private),
    ):
        refusal(reader, "42501", statement)


def test_one_more_grant_allows_queueing(reader):
    reader.execute("RESET ROLE")
    reader.execute(blocks(sections(SCHEMA)["Access"])[1])
    reader.execute("SET LOCAL ROLE reader")
    queue, status = blocks(sections(SCHEMA)["Functions"])[0].splitlines()
    (job,) = ask(reader, queue)
    assert reader.execute(status.replace(":job", str(job))).fetchall() == [("pending", None)]


# The leading columns of each recipe's rows, for the project in conftest.py.
RECIPES = {
    "What is in this regression range?": lambda repo: [
        (sha[:10],) for sha in repo.git("rev-list", "v1.0..v2.0").split()
    ],
    "Which bugs does this release address?": lambda _: [("4242", True, ["Fix a leak"])],
    "Which commits in the range touch a directory?": lambda _: [("Fix a leak", 1), ("Rename", 1)],
    "Which commit is position 1200345?": lambda repo: [(repo.cases["fix"], "Fix a leak")],
    "Which releases have this fix, cherry-picks included?": lambda _: [
        ("refs/tags/131.0.6778.85",),
        ("refs/tags/v1.1",),
    ],
    "Was it reverted, and did it land again?": lambda _: [("original",), ("revert",), ("reland",)],
    "What was done about this bug, and who reviewed it?": lambda _: [
        ("Fix a leak", True, ["bo@example.org"])
    ],
    "What happened to this file?": lambda _: [("modify",), ("rename",), ("modify",), ("add",)],
    "Who knows this directory?": lambda _: [
        ("ana@example.org", 3),
        ("bo@example.org", 1),
    ],
    "Where are the hotspots?": lambda _: [
        ("ui/view.cc", 4, 7),
        ("net/sock.cc", 2, 22),
        ("net/socket.cc", 2, 1),
        ("third_party/zlib", 2, 3),
        ("docs/a.md", 1, 2),
    ],
    "When was this dependency rolled?": lambda _: [
        ("Roll zlib again", "a" * 40, "b" * 40),
        ("Roll zlib", None, "a" * 40),
    ],
    # Each commit enters once, and again with its line counts.
    "What is new since I last looked?": lambda _: [(cursor,) for cursor in range(1, 2 * 12 + 1)],
}


@pytest.fixture
def chromium(project, reader):
    """Gives the project the names and IDs that the cookbook uses."""
    reader.execute("RESET ROLE")
    reader.execute("UPDATE ingest.repositories SET name = 'chromium/src'")
    for old, new in {"v1.0": "130.0.6723.116", "v2.0": "131.0.6778.85"}.items():
        names = [f"refs/tags/{new}", f"refs/tags/{old}"]
        reader.execute("UPDATE ingest.refs SET name = %s WHERE name = %s", names)
    for name, case in {"fad3272286": "fix", "05000ad0e2": "risky"}.items():
        alias = [f"refs/{name}", project.repo.cases[case]]
        reader.execute("INSERT INTO ingest.refs VALUES (1, %s, %s, true)", alias)
    reader.execute("SET LOCAL ROLE reader")
    return reader


@pytest.mark.parametrize(
    ("question", "text"),
    [recipe for recipe in COOKBOOK.items() if "git.pins" not in recipe[1]],
    ids=lambda x: x[:30],
)
def test_a_recipe_answers_its_question(project, chromium, question, text):
    (query,) = blocks(text)
    expected = RECIPES[question](project.repo)
    assert [row[: len(expected[0])] for row in chromium.execute(query)] == expected


def test_the_feeds_example_handles_each_entry_once_across_a_crash(cluster, host, repo):
    shas = repo.commits(5)
    cluster.run("ingest", host.add("repo", GitRepository(repo)))
    cluster.rows("CREATE TABLE handled (sha text)")
    example = {}
    exec(blocks((DOCS / "howto/feed.md").read_text(), "python")[0], example)

    def crash(db, repository, sha):
        db.execute("INSERT INTO handled VALUES (%s)", [sha])
        raise InterruptedError

    def handle(db, repository, sha):
        db.execute("INSERT INTO handled VALUES (%s)", [sha])
        db.notifies = stop  # it waits only once it has caught up

    def stop(**_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        example["follow"](cluster.database_url, crash)
    with pytest.raises(InterruptedError):
        example["follow"](cluster.database_url, handle)
    assert sorted(cluster.column("TABLE handled")) == sorted(shas)
    assert cluster.column("TABLE bookmark") == [5]
