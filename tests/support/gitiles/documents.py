"""Bodies, byte for byte as the real server writes them."""

import base64
from collections.abc import Iterable

import msgspec

from .messages import TEXT, Answer
from .source import Person, Source
from .times import format_time
from .walk import Page

GUARD = b")]}'\n"
LOG_OPENING = GUARD + b'{\n  "log": ['
NO_ID, NO_PATH = "0" * 40, "/dev/null"
_ESCAPES = [(char.encode(), b"\\u%04x" % ord(char)) for char in "<>&='\u2028\u2029"]


def json_answer(document: object) -> Answer:
    return Answer(GUARD + _pretty(document) + b"\n")


def base64_answer(data: bytes) -> Answer:
    return Answer(base64.b64encode(data), TEXT)


def lines_answer(lines: Iterable[str]) -> Answer:
    return Answer("".join(f"{line}\n" for line in lines).encode(), TEXT)


def commit_document(source: Source, sha: str, zone: str | None, with_files: bool) -> dict:
    commit = source.commit(sha)
    document = {"commit": sha, "tree": commit.tree, "parents": commit.parents}
    for role, person in (("author", commit.author), ("committer", commit.committer)):
        if person:
            document[role] = _person(person, zone)
    document["message"] = commit.message
    if note := source.note(sha):
        document["notes"] = note
    if with_files:
        document["tree_diff"] = source.tree_diff(sha)
    return document


def change(kind: str, old: tuple | None, new: tuple | None, score: int | None = None) -> dict:
    """One `tree_diff` entry; each side is (ID, mode, path)."""
    old_id, old_mode, old_path = old or (NO_ID, 0, NO_PATH)
    new_id, new_mode, new_path = new or (NO_ID, 0, NO_PATH)
    entry = {
        "type": kind,
        "old_id": old_id,
        "old_mode": old_mode,
        "old_path": old_path,
        "new_id": new_id,
        "new_mode": new_mode,
        "new_path": new_path,
    }
    return entry if score is None else entry | {"score": score}


def log_entry(source: Source, sha: str, zone: str | None, with_files: bool) -> bytes:
    """Indented for a page, with the comma that parts it from the entry before."""
    return log_entries(source, [sha], zone, with_files)


def log_entries(source: Source, shas: Iterable[str], zone: str | None, with_files: bool) -> bytes:
    if not (log := [commit_document(source, sha, zone, with_files) for sha in shas]):
        return b""
    return b"," + _pretty([log])[len("[\n  [") : -len("\n  ]\n]")]


def without_files(entry: bytes) -> bytes:
    return entry[: entry.index(b',\n      "tree_diff": ')] + b"\n    }"


def log_page(page: Page, entries: bytes) -> bytes:
    return b"".join([LOG_OPENING, memoryview(entries)[1:], log_closing(page)])


def log_closing(page: Page) -> bytes:
    cursors = {"previous": page.previous, "next": page.next}
    fields = "".join(f',\n  "{name}": "{sha}"' for name, sha in cursors.items() if sha)
    return (("\n  ]" if page.shas else "]") + fields + "\n}\n").encode()


def _person(person: Person, zone: str | None) -> dict[str, str]:
    time = format_time(person.seconds, person.offset, zone)
    return {"name": person.name, "email": person.email, "time": time}


def _pretty(document: object) -> bytes:
    text = msgspec.json.format(msgspec.json.encode(document), indent=2)
    for char, escape in _ESCAPES:
        if char[:1] in text:  # one byte is much quicker to look for than three
            text = text.replace(char, escape)
    return text
