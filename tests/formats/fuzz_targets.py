"""What the fuzzer makes mailmaps, patches and messages from, and what it requires of each."""

from base64 import b64encode
from contextlib import suppress

import msgspec

from tests.formats.samples import A
from tests.formats.test_failures import FAILURES
from tests.support.fuzzing import NUMBER, Target
from worker import formats, limits
from worker.errors import IngestError
from worker.formats import failures, mailmap
from worker.formats.messages.causes import causes
from worker.formats.values import blob_id, decode_text

# § stands for the count in a repeated line.
MAILMAP = """# People
Ana § <ana@example.org>
<bo@example.org> <bo§@example.org>
Cy <cy@example.org> Cy § <CY@example.org> # why
no entry
"""
PATCH = r"""diff --git a/a§ b/a§
index 1234567..89abcde 100644
--- a/a
+++ b/a
@@ -1,2 +1,2 @@
 kept
-old
+new
\ No newline at end of file
@@ -9,0 +9,0 @@
diff --git a/b b/c
similarity index 100%
rename from b
rename to "c\303\251"
diff --git a/d b/d
old mode 100644
new mode 100755
diff --git a/e b/e
new file mode 100644
Binary files differ
"""
MESSAGES = [
    f"""[M1] Revert "Reland "Fix #1""

This reverts commit {A}, and CL §.
Reverts 1234abc ("Title") and relands r§
> quoted
```
Fixes #§, golang/go#2 and https://example.org/issues/3
```
(cherry picked from commit {A})

Bug: §, b/2, chromium:3
Reviewed-on: https://example-review.example.org/c/a/+/§
Key-§: value
 folded
Cr-Commit-Position: refs/heads/§@{{#2}}
""",
    f"""Revert of Roll a..b (https://codereview.example.org/12/ )

2020-01-01 ana@example.org Fix
{A} Fix
Original issue's description:
> Committed: https://example.org/{A}
git-svn-id: svn://example.org/trunk@§ 0
Conflicts:
\ta
# a comment
""",
]
COMMON = [*'\n\r\t\0 a1"', "é", "\n\n"]
MESSAGE_TOKENS = [
    *"#>`:,/.([*-İ",
    *["```\n", "Bug:", "fix ", "fixes #§ ", "not ", "this ", "revert ", 'Revert "', "http://"],
    *[A, "commit ", "review", "@{#", "Conflicts:\n", "a:\n", " and ", "CVE-2024-§ ", "* "],
]


def _storable(record: object) -> None:
    """Encoding fails on a lone surrogate."""
    assert b"\\u0000" not in msgspec.json.encode(record).replace(b"\\\\", b"")


def check_mailmap(content: bytes) -> None:
    entries = mailmap.from_host(b64encode(content), blob_id(content))
    assert len(entries) <= content.count(b"\n") + 1
    _storable(entries)


def check_patch(content: bytes) -> None:
    with suppress(IngestError):
        files = formats.patch(b64encode(content))
        assert len(files) == (b"\n" + content).count(b"\ndiff --git ")
        assert sum(file.lines_added or 0 for file in files) <= content.count(b"\n+")
        _storable(files)


def check_message(content: bytes) -> None:
    parsed = formats.parse_message(decode_text(content))
    assert "\n" not in parsed.subject
    assert all(len(sha) == 40 for _, sha in parsed.links)
    assert all(len(name.encode()) < 2000 for _, name in parsed.names)  # a B-tree holds them
    assert all(0 <= number < 2**63 for _, number in parsed.positions)
    _storable([parsed, causes(decode_text(content))])


def check_failure(content: bytes) -> None:
    text = content.decode(errors="surrogateescape")
    assert all(0 < place.weight <= 1 for place in failures.failure(text).places)
    _storable(failures.cleaned(text))


def _target(check, samples: list[str], tokens: list[str], limit: int) -> Target:
    def encoded(texts: list[str]) -> list[bytes]:
        return [text.encode().replace("§".encode(), NUMBER) for text in texts]

    return Target(check, encoded(samples), [*encoded(COMMON + tokens), b"\xff"], limit)


TARGETS = {
    "mailmap": _target(check_mailmap, [MAILMAP], [*"<>#@", "<a>"], limits.MAILMAP_BYTES),
    "patch": _target(
        check_patch,
        [PATCH],
        [
            *"+-\\",
            "\\303",
            "\\t",
            "@@ ",
            "diff --git ",
            "\nindex 0..0",
            "\ndiff --git a/a b/a\nnew mode 1",
        ],
        limits.PATCH_BYTES * 3 // 4,  # the limit is on its base64
    ),
    "failure": _target(
        check_failure,
        [text for text, _ in FAILURES.values()],
        [*"/\\(<:#'", "a.cc:§ ", "#§ 0x1 in ", " at a.", "\x1b[", 'File "', "aB§"],
        limits.FAILURE_CHARACTERS,
    ),
    # The middle of a longer one is not read.
    "message": _target(check_message, MESSAGES, MESSAGE_TOKENS, 2 * limits.MESSAGE_CHARACTERS),
}
