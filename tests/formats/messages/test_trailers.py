"""Subjects and trailers, judged by Git."""

import base64
import json
import lzma
import random

from tests.formats.samples import A, raw_object, text
from tests.support.shared import SHARED, needs_shared
from worker import formats

LINES = [
    *[""] * 6,
    *["Key: value", "other-2:x", "Spaced \t: a  b ", "Empty:", "-: dash", "Signed-off-by: A <a>"]
    * 2,
    *[" ", "\t", "\r", " folded", "\tKey: folded ", "\rfolded", "\x0cform feed", "\xa0"],
    *["prose", "two words: no", "é: no", "under_score: no", ": no", "BUG=1", "> Key: quoted"],
    *["# comment", "#Key: x", "Conflicts:", "\tfile.c", "---", "Signed-off-by:", "Signed-off-by: "],
    *["Key: a\u2028b\x85\x0b", f"(cherry picked from commit {A})", f"# {'-' * 24} >8 {'-' * 24}"],
]


def assert_agrees_with_git(git, objects: list[bytes]) -> None:
    shown = git.show(git.write_commits(objects), "%s", "%(trailers:only,unfold)")
    for data, (subject, block) in zip(objects, shown, strict=True):
        pairs = [line.partition(": ")[::2] for line in block.split("\n")[:-1]]
        trailers = [
            (key.lower(), value)
            for key, value in pairs
            if not (value.startswith("//") and f"{key}:{value[:3]}".encode() in data)
        ]
        parsed = formats.raw_commit(text(data)).parsed
        assert (parsed.subject, parsed.trailers) == (subject, trailers), data


def generated_messages(count: int) -> set[str]:
    chance = random.Random(1)
    messages = set()
    for _ in range(count):
        lines = chance.choices(LINES, k=chance.randrange(9))
        ending = chance.choice(["\n", "\n", "\n", "\r\n"])
        start = chance.choice(["", "Subject\n\n"])
        messages.add(start + ending.join(lines) + chance.choice(["", ending]))
    return messages


def test_generated_messages_agree_with_git(git):
    assert_agrees_with_git(
        git, [raw_object(m.encode()) for m in sorted(generated_messages(10_000))]
    )


@needs_shared
def test_all_of_iree_agrees_with_git(git):
    with lzma.open(SHARED / "gitiles/iree/raw-commits.jsonl.xz") as lines:
        assert_agrees_with_git(git, [base64.b64decode(json.loads(x)["base64"]) for x in lines])


def test_a_bare_url_is_no_trailer():
    message = "Subject\n\nhttps://example.com/1\nLink: https://example.com/2\nTest: //base:all\n"
    expected = [("link", "https://example.com/2"), ("test", "//base:all")]
    assert formats.parse_message(message).trailers == expected
