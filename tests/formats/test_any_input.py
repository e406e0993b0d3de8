"""Any input gives a record that can be stored, or an error of the product's own."""

import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.formats.fuzz_targets import TARGETS
from tests.formats.samples import TIME, A, B, body, diff, entry, person, raw_object, text
from tests.support.fuzzing import capped, generate
from worker import formats, limits
from worker.errors import IngestError

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)

READERS = [
    formats.commit,
    formats.commits,
    formats.walk,
    formats.index,
    formats.raw_commit,
    formats.patch,
    formats.shows_offsets,
    lambda data: formats.refs(data, "refs/heads"),
]
DOCUMENTS = [
    body(entry()),
    body({"log": [entry(), entry(tree_diff=[diff(type="copy", score=5)])], "next": A}),
    body({"main": {"value": A}, "HEAD": {"target": "refs/heads/main"}}),
    body({"r": {"name": "r"}}),
]
TEXTS = [
    raw_object(b"Caf\xe9\n\nBug: 1\n", headers=b"encoding utf-16\n"),
    b'diff --git "a/\\303" "b/\\303"\nindex 1..2\n--- a\n+++ b\n@@ -1,2 +1 @@\n a\n-b\n',
    b"diff --git a/a b/b\nrename from a\nrename to b\n",
]
SPLINTERS = [b"\\ud800", b"\\u0000", b"\0", b"\xff", b"\xed\xa0\x80", b"9" * 5000, b"1e999"]

splinters = st.sampled_from(SPLINTERS + [bytes([c]) for c in b'"\\[]{},:-\n <']) | st.binary()
values = st.recursive(
    st.none() | st.integers() | st.floats() | st.text() | st.sampled_from([A, TIME, "\0\ud800"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from([*entry(), "log"]), inner),
    max_leaves=5,
)


@st.composite
def damaged(draw, originals: list[bytes]) -> bytes:
    data = draw(st.sampled_from(originals))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        data = data[:start] + draw(splinters) + data[start + draw(st.integers(0, 3)) :]
    return data


def read_every_way(data: bytes) -> None:
    for read in READERS:
        with suppress(IngestError):
            # Encoding fails on a lone surrogate.
            encoded = msgspec.json.encode(read(data))
            assert b"\\u0000" not in encoded.replace(b"\\\\", b"")


@seeded
@given(st.binary() | damaged(DOCUMENTS) | damaged(TEXTS).map(text))
def test_damaged_bytes(data):
    read_every_way(data)


@seeded
@given(st.sampled_from([*entry(), *diff(), *person(), "score", "log", "next"]), values)
def test_any_value_in_any_field(field, value):
    change = {field: value}
    for commit in (entry(author=person() | change), entry(tree_diff=[diff() | change])):
        for document in (commit, entry() | change, {"log": [commit]} | change):
            read_every_way(json.dumps(document).encode())


SHAPES = [
    *["Bug:1,\n", "#1 (fix #1) ", "fix a/", "fix.", "not "],
    *["\n", " ", " \n", "a", "1", "a:\n", " a\n", "#\n", ">\n", "```\n", "`", '"', "Conflicts:\n"],
    *["fix ", "fix:", "fix:http://", "fixes #1 ", "1,", "1 (", "a/", "http://", "http://1,", "@{#"],
    *["this ", "revert ", "This reverts ", "Revert http://", f"{A}, ", "See a\n", "Bug: 1\n"],
]


@pytest.mark.parametrize("shape", SHAPES)
def test_long_repetitive_messages_are_read(shape):
    """At this length a quadratic pattern would hang the run. The footers must survive the noise."""
    for start in ("S\n\n", "S\n\nBug: ", "S\n\nfixes #1 reverts\nCr-Commit-Position: "):
        noise = start + shape * (200_000 // len(shape))
        parsed = formats.parse_message(f"{noise}x\n\nThis reverts commit {B}.\n\nKey: value\n")
        assert (parsed.subject, parsed.trailers) == ("S", [("key", "value")])
        assert parsed.links[-1:] == [("revert", B)]
    title = "x" + shape * (200_000 // len(shape))
    assert title.split()[0] == formats.parse_message(title).subject.split()[0]


def test_only_the_two_ends_of_a_huge_message_are_read():
    filler = "A line.\n" * (limits.MESSAGE_CHARACTERS // 8)
    parsed = formats.parse_message(f"S\n\nFixes #1\n{filler}Fixes #2\n{filler}\nBug: 3\n")
    assert (parsed.subject, parsed.trailers) == ("S", [("bug", "3")])
    assert parsed.bugs == [("#1", True), ("3", False)]


@pytest.mark.parametrize("name", TARGETS)
def test_the_fuzzers_first_inputs_are_read(name):
    for seed in range(150):
        TARGETS[name].parse(generate(TARGETS[name], seed, 50_000))


def test_a_patch_of_too_many_tiny_sections_is_refused():
    with pytest.raises(IngestError, match="over 500,000 files and hunks"):
        formats.patch(text(b"diff --git a/a b/a\n" + b"@@ -0,0 +0,0 @@\n" * 500_001))


def test_a_path_of_millions_of_escapes_is_read_within_the_caps():
    def read(data):
        assert formats.patch(text(data))[0].path == "\t" * 8_000_000

    moved = b'diff --git a/a b/b\nrename from a\nrename to "%b"\n' % (b"\\t" * 8_000_000)
    assert capped(read, moved).fault is None
