"""`sql` only reads, and what commits say stays text."""

import csv
import io
import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from pyarrow import parquet

from tests.support.gitiles import GitRepository

MESSAGE = "=cmd|' /C calc'!A0 \x1b[2J\x9b\x07\u202e\r\nsecond line\n"


def test_only_json_is_exact_and_no_format_is_dangerous(pipeline, host, repo):
    repo.commit(MESSAGE, author="@SUM(1) <-1+1@example.org>", offset="-0700")
    pipeline.ingest(host.add("repo", GitRepository(repo)))
    query = "SELECT message, author_name, author_email, author_utc_offset FROM git.commits;"
    printed = {
        f: pipeline.run("sql", query, "--format", f).stdout for f in ("table", "csv", "json")
    }
    assert not set("\x1b\x9b\x07\u202e\r") & set("".join(printed.values()))
    assert pipeline.json("sql", query, "--format=json") == [
        {
            "message": MESSAGE,
            "author_name": "@SUM(1)",
            "author_email": "-1+1@example.org",
            "author_utc_offset": -420,
        }
    ]
    _, (message, *rest) = csv.reader(io.StringIO(printed["csv"]))
    assert message.startswith("'=cmd") and rest == ["'@SUM(1)", "'-1+1@example.org", "-420"]


@pytest.mark.parametrize(
    "query",
    [
        "UPDATE ingest.feed_counter SET commits = 7",
        "WITH w AS (UPDATE ingest.feed_counter SET commits = 7 RETURNING 1) TABLE w",
        "SELECT 1; COMMIT; UPDATE ingest.feed_counter SET commits = 7",
        "EXPLAIN ANALYZE UPDATE ingest.feed_counter SET commits = 7",
        "SELECT git.enqueue('http://127.0.0.1:1/repo', 'main')",
    ],
)
def test_it_cannot_write(cluster, query):
    assert "Error:" in cluster.run("sql", query, status=2).stderr
    assert cluster.value("SELECT commits FROM ingest.feed_counter") == 0
    assert cluster.rows("TABLE ingest.jobs") == []


def test_a_time_beyond_pythons_and_an_empty_result_are_printed(pipeline):
    assert "10000-01-01" in pipeline.run("sql", "SELECT '10000-01-01'::timestamptz").stdout
    assert pipeline.json("sql", "TABLE git.refs", "--format", "json") == []


def test_json_lines_are_exact_and_a_markdown_cell_is_only_text(pipeline):
    text = "a|b \\| <img src=x> [c](d) ![e](f) *g* _h_ i_j `k` ~~l~~ &amp; \\"
    query = f"SELECT $${text}$$ AS said, n, NULL AS nothing FROM generate_series(1, 2) n"
    lines = pipeline.run("sql", query, "--format", "jsonl").stdout.splitlines()
    assert list(map(json.loads, lines)) == [{"said": text, "n": n, "nothing": None} for n in (1, 2)]
    table = pipeline.run("sql", query, "--format", "markdown").stdout
    cells = [
        [(part.type, part.content) for part in token.children]
        for token in MarkdownIt().enable(["table", "strikethrough"]).parse(table)
        if token.type == "inline"
    ]
    assert cells[3:6] == [[("text", text)], [("text", "1")], []] and len(cells) == 9


def test_parquet_keeps_each_columns_type(pipeline):
    query = """SELECT n, n > 1 AS "is it", n / 2.0 AS half, ARRAY['a', ''] AS list,
               NULL::text AS none, timestamptz '2020-01-02 03:04:05+01' AS at,
               E'a\\n\\x1b' AS text, date '2020-01-02' AS day
               FROM generate_series(1, 2001) n;"""
    command = [*pipeline.command, "sql", "--format", "parquet", query]
    written = subprocess.run(command, env=pipeline.env, capture_output=True, check=True).stdout
    rows = parquet.read_table(io.BytesIO(written)).to_pylist()
    at = datetime(2020, 1, 2, 2, 4, 5, tzinfo=UTC)
    assert [row["n"] for row in rows] == list(range(1, 2002))
    assert list(rows[0].values()) == [1, False, 0.5, ["a", ""], None, at, "a\n\x1b", "2020-01-02"]


def test_a_table_is_printed_before_its_last_row_is_read(pipeline):
    query = "SELECT 1 / (10000 - n) FROM generate_series(1, 10000) n"
    result = pipeline.run("sql", query, status=1)
    assert "division by zero" in result.stderr and result.stdout.count("\n") > 5000


@pytest.mark.parametrize("rows", [1, 100_000])
def test_a_full_disk_is_one_line(pipeline, rows):
    with Path("/dev/full").open("w") as full:
        command = [*pipeline.command, "sql", f"SELECT generate_series(1, {rows})"]
        result = subprocess.run(command, env=pipeline.env, stdout=full, stderr=subprocess.PIPE)
    (line,) = result.stderr.decode().splitlines()
    assert result.returncode == 1 and "No space left on device" in line
