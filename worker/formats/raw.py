"""A raw commit object, as `?format=TEXT` gives it, read the way JGit reads it."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache

from worker.errors import GarbledError, WrongDocumentError
from worker.formats.bodies import empty, from_base64
from worker.formats.messages import parse_messages
from worker.formats.times import storable
from worker.formats.values import decode_text
from worker.records import Commit, Person

_TREE = re.compile(rb"tree ([0-9a-fA-F]{40})\n")
_CUT_TREE = re.compile(rb"t|tr|tre|tree(?: [0-9a-fA-F]{0,40})?")
_PARENT = re.compile(rb"parent ([0-9a-fA-F]{40})\n")
_PEOPLE = re.compile(rb"(?:author ([^\n]*)\n)?(?:committer ([^\n]*)\n)?")
_ENCODING = re.compile(rb"\nencoding ([\w.:-]{1,40}) *\n")
_NUMBER = re.compile(rb"([+-]?)0*+(\d{0,20})")  # twenty digits are already out of every range

_WIDEST_OFFSET = 18 * 60  # Java's


def raw_commit(body: bytes) -> Commit:
    """A cut in the message shows only in the hash, so compare `sha` with the ID asked for."""
    return read_objects([from_base64(body)])[0]


def read_objects(objects: Sequence[bytes]) -> list[Commit]:
    """With no files. Their messages are parsed together, which is quicker."""
    fields = [_fields(data) for data in objects]
    said = parse_messages([message for *_, message in fields])
    return [Commit(*own, parsed, None, True) for own, parsed in zip(fields, said, strict=True)]


def _fields(data: bytes) -> tuple[str, str, list[str], Person | None, Person | None, str]:
    headers, message = _split(data)
    tree, parents, end = _ids(headers)
    declared = _ENCODING.search(headers)
    charset = declared[1].decode() if declared else None
    people = _PEOPLE.match(headers, end)
    author, committer = people.groups() if people else (None, None)
    sha = hashlib.sha1(b"commit %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()
    text = decode_text(message, charset)
    return sha, tree, parents, _person(author, charset), _person(committer, charset), text


def _split(data: bytes) -> tuple[bytes, bytes]:
    if not data:
        raise empty()
    headers, gap, message = data.partition(b"\n\n")
    if gap:
        return headers + b"\n", message
    # Git allows a commit with no message to end with its headers.
    whole = data.endswith(b"\n") and b"\ncommitter " in data
    if _CUT_TREE.fullmatch(data) or (_TREE.match(data) and not whole):
        raise GarbledError("the raw commit is cut off in its headers; fetch it again")
    return data, b""


def _ids(headers: bytes) -> tuple[str, list[str], int]:
    """The tree, the parents, and where they end."""
    tree = _TREE.match(headers)
    if tree is None:
        raise WrongDocumentError(
            "the text is not a raw commit (perhaps a tree, a file or a patch);"
            " end the URL at the revision, with no final slash"
        )
    parents, end = [], tree.end()
    while parent := _PARENT.match(headers, end):
        parents.append(parent[1].decode().lower())
        end = parent.end()
    if headers.startswith(b"parent ", end):
        raise WrongDocumentError(
            "the raw commit has a parent that is not an ID; check the repository with `git fsck`"
        )
    return tree[1].decode().lower(), parents, end


def _person(line: bytes | None, charset: str | None) -> Person | None:
    if line is None or b"<" not in line:
        return None
    name, _, rest = line.partition(b"<")
    email, _, rest = rest.partition(b">")
    # The time is the last two words, whatever comes before. Without them the host shows 1970.
    words = rest.rsplit(None, 2)
    seconds, zone = words[-2:] if len(words) > 1 else (b"0", b"0")
    return Person(
        decode_text(name.removesuffix(b" "), charset),
        decode_text(email, charset),
        storable(_number(seconds)),
        _offset(zone[:64]),
    )


def _number(word: bytes) -> int:
    if word.isdigit() and len(word) < 20:
        return int(word)
    match = _NUMBER.match(word)
    return int(match[1] + b"0" + match[2]) if match else 0


@lru_cache(maxsize=256)
def _offset(word: bytes) -> int:
    zone = _number(word)
    hours, minutes = divmod(abs(zone), 100)
    offset = hours * 60 + minutes
    if minutes > 59 or offset > _WIDEST_OFFSET:
        return 0
    return -offset if zone < 0 else offset
