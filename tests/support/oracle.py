"""What the database holds, in the forms in which Git and the host's documents state it."""

import hashlib
import json
import lzma
import re
from collections import Counter
from datetime import datetime
from pathlib import Path

from tests.support.histories import CommitFacts, Facts, git_bytes, git_facts, shown_path
from tests.support.shared import SHARED
from worker.sources.git.cache import Cache

_FIRST_ID = re.compile("[0-9a-f]{40}")
_HELD = "sha IN (SELECT sha FROM git.repository_commits WHERE repository = %s)"

_COMMITS = f"""
SELECT sha, tree, parents, extract(epoch FROM authored_at)::bigint, author_utc_offset,
       extract(epoch FROM committed_at)::bigint, committer_utc_offset
FROM git.commits WHERE {_HELD}
"""

# Git without rename detection: a rename is a delete and an add, and a copy is an add.
_CHANGES = f"""
SELECT sha, letter, name FROM git.file_changes, LATERAL (
    SELECT 'A', new_path WHERE change IN ('add', 'copy', 'rename')
    UNION ALL SELECT 'D', old_path WHERE change IN ('delete', 'rename')
    UNION ALL SELECT 'M', path WHERE change = 'modify') split (letter, name)
WHERE {_HELD}
"""

_PARENTS = """
SELECT count(*) FROM (SELECT sha, p.n - 1, p.parent
                      FROM git.commits, unnest(parents) WITH ORDINALITY p (parent, n)) a (s, n, p)
FULL JOIN git.commit_parents b ON (s, n, p) = (sha, position, parent) WHERE s IS NULL OR sha IS NULL
"""


def stored_facts(cluster, url: str) -> Facts:
    assert cluster.value(_PARENTS) == 0
    changes = cluster.rows(_CHANGES, url)
    return Facts(
        {
            sha: CommitFacts(tree, tuple(parents), *times)
            for sha, tree, parents, *times in cluster.rows(_COMMITS, url)
        },
        set(changes),
        dict(cluster.rows("SELECT name, sha FROM git.refs WHERE repository = %s", url)),
    )


def held(cluster, url: str) -> set[str]:
    return set(cluster.column("SELECT sha FROM git.repository_commits WHERE repository = %s", url))


def assert_mirrors(cluster, url: str, repo, *also: str) -> None:
    """All of the repository is stored, and besides that only the history of `also`."""
    assert stored_facts(cluster, url) == git_facts(repo, "--branches", "--tags", *also)
    assert all(cluster.column("SELECT history_complete FROM git.refs WHERE repository = %s", url))


def all_rows(cluster) -> set[tuple]:
    """Every column of the commits, their files and the refs, each row after its commit's ID."""
    views = ("commits", "file_changes", "merge_changes", "trailers", "refs")
    query = "SELECT sha, (to_jsonb(v) - 'ingested_at')::text FROM git.{} v"
    return {row for view in views for row in cluster.rows(query.format(view))}


def differing_commits(ours: set[tuple], theirs: set[tuple]) -> set[str]:
    assert ours
    return {sha for sha, _ in ours ^ theirs}


def stored_counts(cluster) -> dict[tuple[str, str], tuple]:
    """Lines added and deleted, by commit and path, with merges against their first parents."""
    query = """
    SELECT sha, path, sum(lines_added), sum(lines_deleted) FROM (
        SELECT sha, path, lines_added, lines_deleted FROM git.file_changes
        UNION ALL SELECT sha, path, lines_added, lines_deleted FROM git.merge_changes) f
    GROUP BY 1, 2
    """
    return {(sha, path): tuple(lines) for sha, path, *lines in cluster.rows(query)}


def git_counts(repo, *revisions: str) -> dict[tuple[str, str], tuple]:
    """The same, by `git log --numstat`."""
    options = ("--numstat", "-z", "-M", "--diff-merges=first-parent", "--format=%H")
    output = git_bytes(repo, "log", *options, *(revisions or ("--branches", "--tags")), "--")
    words, added, deleted, binary = iter(output.split(b"\0")[:-1]), Counter(), Counter(), []
    for word in words:
        if b"\t" not in word:
            sha = word.decode()
            continue
        plus, minus, path = word.lstrip(b"\n").split(b"\t", 2)
        key = sha, shown_path(path or (next(words), next(words))[1])
        if plus == b"-":
            binary.append(key)
        else:
            added[key] += int(plus)
            deleted[key] += int(minus)
    return dict.fromkeys(binary, (None, None)) | {key: (added[key], deleted[key]) for key in added}


def clone_folder(cluster, url: str) -> Path:
    return Cache(cluster.settings).folder(url)


def cloned_commits(cluster, url: str) -> set[str]:
    listing = git_bytes(
        clone_folder(cluster, url), "cat-file", "--batch-all-objects", "--batch-check"
    )
    return set(re.findall(r"(\w+) commit", listing.decode()))


def iree_facts() -> dict:
    """The figures that Git gives for IREE, under the names that `iree_figures` uses."""
    facts = json.loads((SHARED / "gitiles" / "iree" / "facts.json").read_text())
    names = "commit_count merge_count parent_edge_count author_time_sum committer_time_sum"
    return {name: facts[name] for name in [*names.split(), "root_commits"]} | {
        name: facts["change_digest"][name] for name in ("sha256", "line_count")
    }


def iree_figures(cluster, url: str) -> dict:
    assert cluster.value(_PARENTS) == 0
    commits = cluster.rows(_COMMITS, url)
    lines = sorted(("\t".join(row) + "\n").encode() for row in cluster.rows(_CHANGES, url))
    return {
        "commit_count": len(commits),
        "merge_count": sum(len(row[2]) > 1 for row in commits),
        "parent_edge_count": sum(len(row[2]) for row in commits),
        "author_time_sum": sum(row[3] for row in commits),
        "committer_time_sum": sum(row[5] for row in commits),
        "root_commits": sorted(row[0] for row in commits if not row[2]),
        "sha256": hashlib.sha256(b"".join(lines)).hexdigest(),
        "line_count": len(lines),
    }


def document(body: str | bytes) -> dict:
    text = body if isinstance(body, str) else body.decode()
    return json.loads(text.removeprefix(")]}'"))


_ROWS = """
SELECT sha, tree, parents, is_merge, message, files_known,
       author_name, author_email, extract(epoch FROM authored_at)::bigint, author_utc_offset,
       committer_name, committer_email, extract(epoch FROM committed_at)::bigint,
       committer_utc_offset, times_exact
FROM git.commits WHERE sha = ANY (%s)
"""

_FILES = """
SELECT sha, position, change, path, old_path, new_path, old_id, new_id, old_mode, new_mode,
       similarity
FROM git.file_changes WHERE sha = ANY (%s)
"""


def assert_stored_as(cluster, entries: list[dict]) -> None:
    """Checks every column against the host's documents. Times with no offset are read as UTC."""
    shas = [entry["commit"] for entry in entries]
    assert shas
    assert sorted(cluster.rows(_ROWS, shas)) == sorted(map(_commit_row, entries))
    assert sorted(cluster.rows(_FILES, shas)) == sorted(
        (entry["commit"], position, *_file_row(diff))
        for entry in entries
        for position, diff in enumerate(entry.get("tree_diff", ()))
    )
    assert cluster.value(_PARENTS) == 0


def _commit_row(entry: dict) -> tuple:
    merge = len(entry["parents"]) > 1
    author, committer = _person(entry.get("author")), _person(entry.get("committer"))
    return (
        *(entry[name] for name in ("commit", "tree", "parents")),
        merge,
        entry["message"].replace("\0", "\ufffd"),
        "tree_diff" in entry and not merge,
        *author,
        *committer,
        committer[3] is not None,
    )


def _person(shown: dict | None) -> tuple:
    if shown is None:
        return (None,) * 4
    day, year, zone = re.fullmatch(r"\w+ (.* \S+:\d\d) (\d+) ?(.*)", shown["time"]).groups()
    # Python stops at the year 9999, and the calendar repeats every 146,097 days.
    cycles, year = divmod(int(year) - 1600, 400)
    time = datetime.strptime(f"{day} {1600 + year} {zone or 'Z'}", "%b %d %H:%M:%S %Y %z")
    offset = int(time.utcoffset().total_seconds()) // 60 if zone else None
    return shown["name"], shown["email"], int(time.timestamp()) + cycles * 146_097 * 86_400, offset


def _file_row(diff: dict) -> tuple:
    old, new = (
        (diff[f"{side}_path"], diff[f"{side}_id"], f"{diff[f'{side}_mode']:06o}")
        if diff[f"{side}_mode"]
        else (None,) * 3
        for side in ("old", "new")
    )
    sides = [value for pair in zip(old, new, strict=True) for value in pair]
    return diff["type"], new[0] or old[0], *sides, diff.get("score")


def iree_entries(shas) -> list[dict]:
    """The real server's own entries for these commits."""
    wanted = set(shas)
    with lzma.open(SHARED / "gitiles" / "iree" / "log.jsonl.xz", "rt") as lines:
        return [json.loads(line) for line in lines if _FIRST_ID.search(line)[0] in wanted]
