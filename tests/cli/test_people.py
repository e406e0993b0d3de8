"""The `people` commands, and mailmaps as people save them."""

import io

import pytest

from tests.support.gitiles import GitRepository
from worker import limits
from worker.control.people import read_mailmap
from worker.errors import UsageError

AUTHORS = "SELECT name, email, is_bot FROM git.commit_people WHERE role = 'author'"
LINES = "Zoë <zoe@example.org> <wren@example.org>\n\nBo <bo@example.org>\n"


def read(body: bytes):
    file = io.BytesIO(body)
    file.name = "team.mailmap"
    return read_mailmap(file)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_line_ends_and_encodings_make_no_difference(encoding, end):
    found = read(LINES.replace("\n", end).encode(encoding))
    assert [(e.name, e.old_email) for e in found.entries] == [
        ("Zoë", "wren@example.org"),
        ("Bo", "bo@example.org"),
    ]
    assert found.ignored == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (LINES.encode("latin-1"), "not UTF-8"),
        (b"name,email\nBo,bo@example.org\n", "not a mailmap"),
        (b"#" * (limits.MAILMAP_BYTES + 1), "limit"),
    ],
    ids=["latin-1", "csv", "huge"],
)
def test_a_wrong_file_is_refused_with_the_cause(body, cause):
    with pytest.raises(UsageError, match=cause):
        read(body)


def test_an_import_replaces_the_last_and_patterns_come_and_go(pipeline, host, repo):
    repo.commit()
    pipeline.ingest(host.add("repo", GitRepository(repo)))
    noted = pipeline.run("people", "import", "-", input=f"Our team\n{LINES}").stderr
    assert "ignored 1 line" in noted
    pipeline.run("people", "bot", "Zoe@*")
    assert pipeline.rows(AUTHORS) == [("Zoë", "zoe@example.org", True)]
    assert pipeline.json("people", "rules", "--json") == {
        "mailmaps": [{"repository": None, "entries": 2, "problem": None}],
        "bots": ["zoe@*"],
        "humans": [],
    }
    pipeline.run("people", "unmark", "ZOE@*")
    assert pipeline.rows(AUTHORS) == [("Zoë", "zoe@example.org", False)]
    assert "in place of 2" in pipeline.run("people", "import", "-", input="").stdout
    assert pipeline.rows(AUTHORS) == [("Wren Writer", "wren@example.org", False)]
