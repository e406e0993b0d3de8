"""Small invented documents."""

import base64
import json
from typing import Any

A, B, C, TREE, ZERO = (digit * 40 for digit in "abce0")
TIME = "Thu Apr 07 21:29:13 2022 -0400"
SECONDS = 1_649_381_353


def person(time: str = TIME, name: str = "Ada") -> dict[str, str]:
    return {"name": name, "email": "ada@example.com", "time": time}


def diff(**changes: Any) -> dict[str, Any]:
    old = {"old_id": A, "old_mode": 0o100644, "old_path": "a.txt"}
    new = {"new_id": B, "new_mode": 0o100755, "new_path": "a.txt"}
    return {"type": "modify"} | old | new | changes


def entry(**changes: Any) -> dict[str, Any]:
    """A field that is given as None is left out."""
    fields = {
        "commit": A,
        "tree": TREE,
        "parents": [B],
        "author": person(),
        "committer": person(),
        "message": "Subject\n",
        "tree_diff": [diff()],
    }
    return {name: value for name, value in (fields | changes).items() if value is not None}


def body(document: Any) -> bytes:
    return b")]}'\n" + json.dumps(document, indent=2).encode()


def raw_object(
    message: bytes = b"Subject\n",
    author: bytes = b"Ada <ada@example.com> %d -0400" % SECONDS,
    headers: bytes = b"",
) -> bytes:
    committer = b"Colm <colm@example.com> %d +0545" % SECONDS
    return b"tree %b\nauthor %b\ncommitter %b\n%b\n%b" % (
        TREE.encode(),
        author,
        committer,
        headers,
        message,
    )


def text(data: bytes) -> bytes:
    return base64.b64encode(data)
