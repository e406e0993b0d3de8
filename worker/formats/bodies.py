"""From the bytes of a body to JSON or decoded base64, or to the reason why not.

Gitiles' documents are told apart, so that an error can say which one came.
"""

import binascii
import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from itertools import accumulate

import msgspec
from msgspec import Raw

from worker import limits
from worker.errors import GarbledError, TooLargeError, WrongDocumentError

Fields = dict[str, Raw]

_PREAMBLE = re.compile(rb"\s*+(?:\)\]\}',?\s*+)?")
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")
_HIGH, _LOW = rb"\\ud[89ab][0-9a-f]{2}", rb"\\ud[c-f][0-9a-f]{2}"
_LONE_SURROGATE = re.compile(
    rb"%b(?!%b)|%b(?<!%b%b)" % (_HIGH, _LOW, _LOW, _HIGH, _LOW), re.IGNORECASE
)
_ENCODED_SURROGATE = re.compile(rb"\xed[\xa0-\xbf][\x80-\xbf]")

_FIELDS = msgspec.json.Decoder(Fields)
_ANY_VALUE = msgspec.json.Decoder(Raw)

_AGAIN = "fetch or save it again"


_CHUNK = 256 * 1024
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1, as signed bytes

# Gitiles spends 20 bytes or more on a value. Tiny ones take many times their size once decoded.
_BYTES_PER_VALUE = 12
_FREE_VALUES = 100_000


def payload(body: bytes) -> memoryview:
    """The body without its `)]}'` line, and without a copy."""
    preamble = _PREAMBLE.match(body)
    return memoryview(body)[preamble.end() if preamble else 0 :]


def json_fields(body: bytes) -> Fields:
    """The fields of a JSON object, undecoded but known to be whole and within the limits."""
    json = payload(body)
    if not json:
        raise empty()
    if first_byte(json) == b"<":
        raise _html()
    if first_byte(json) in (b"{", b"["):
        check(json)
    try:
        return _decode_fields(_without_lone_surrogates(json))
    except UnicodeDecodeError:
        raise GarbledError(f"the JSON is not in UTF-8; {_AGAIN}, unchanged") from None
    except msgspec.DecodeError as error:
        raise _not_json(json, str(error)) from None


def from_base64(body: bytes) -> bytes:
    text = payload(body)
    if first_byte(text) == b"<":
        raise _html()
    if first_byte(text) == b"{":
        json_fields(body)
        raise WrongDocumentError("the body is JSON, not base64; ask for it with ?format=TEXT")
    try:
        return binascii.a2b_base64(bytes(text).translate(None, b" \t\r\n"), strict_mode=True)
    except binascii.Error:
        raise GarbledError(f"the body is cut off or is not base64; {_AGAIN}") from None


def first_byte(data: memoryview | Raw) -> bytes:
    return bytes(memoryview(data)[:1])


def empty() -> GarbledError:
    return GarbledError(f"the body is empty; {_AGAIN}")


def _decode_fields(json: bytes | memoryview) -> Fields:
    try:
        return _FIELDS.decode(json)
    except msgspec.ValidationError:
        _ANY_VALUE.decode(json)  # a value that is not whole is garbled, whatever its type
    raise WrongDocumentError(
        "the JSON is a list or a single value, which no Gitiles document is;"
        " check that the target is a Gitiles URL or document"
    )


def _without_lone_surrogates(json: memoryview) -> bytes | memoryview:
    """msgspec refuses them, escaped or not."""
    mended: bytes | memoryview = json
    if _SURROGATE.search(mended):
        # Respell escaped backslashes, so that every backslash that is left starts an escape.
        mended = _LONE_SURROGATE.sub(rb"\\ufffd", bytes(mended).replace(b"\\\\", b"\\u005c"))
    if _ENCODED_SURROGATE.search(mended):
        mended = _ENCODED_SURROGATE.sub("\ufffd".encode(), mended)
    return mended


def _html() -> GarbledError:
    return GarbledError(
        "the body is an HTML page, perhaps a sign-in or error page; check the URL and the"
        " credentials, or save the document with ?format=JSON"
    )


def _not_json(json: memoryview, reason: str) -> GarbledError:
    if first_byte(json) not in (b"{", b"[", b")"):
        return GarbledError(f"the body is not JSON; {_AGAIN} with ?format=JSON")
    if "truncated" in reason or len(json) < len(")]}'"):
        return GarbledError(f"the JSON is cut off after {len(json):,} bytes; {_AGAIN}")
    return GarbledError(f"the body is not whole JSON ({reason}); {_AGAIN}")


def check(json: memoryview) -> None:
    depth = values = 0
    for structure in _structure(json):
        steps = structure.translate(_STEPS, b",")
        depths = list(accumulate(memoryview(steps).cast("b"), initial=depth))
        if max(depths) > limits.JSON_DEPTH:
            raise TooLargeError(
                f"the JSON is nested more than {limits.JSON_DEPTH} levels deep, which no Gitiles"
                " document is; check that the target is a Gitiles URL or document"
            )
        depth = depths[-1]
        values += len(structure) - len(steps)
        if values > _FREE_VALUES + len(json) // _BYTES_PER_VALUE:
            raise TooLargeError(
                "the JSON holds more values than any Gitiles document of its size;"
                " check that the target is a Gitiles URL or document"
            )


def _structure(json: memoryview) -> Iterator[bytes]:
    """Yield the brackets and commas outside strings, a chunk at a time."""
    escape, in_string = b"", 0
    for start in range(0, len(json), _CHUNK):
        chunk = (escape + json[start : start + _CHUNK]).replace(b"\\\\", b"")
        escape = b"\\" if chunk.endswith(b"\\") else b""
        marks = chunk.replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
        # Dropping two adjacent quotes moves nothing into or out of a string.
        pieces = marks.replace(b'""', b"").split(b'"')
        yield b"".join(pieces[in_string::2])
        in_string = (in_string + len(pieces) - 1) % 2


class Kind(Enum):
    COMMIT = "a commit"
    LOG = "a log page"
    TREE = "a tree (a folder's listing)"
    FILE = "a file"
    REFS = "a list of refs"
    INDEX = "an index of repositories"
    REPOSITORY = "one repository's description"
    EMPTY = "an empty object"
    UNKNOWN = "JSON of an unknown kind"


_MARKS = {
    "commit": Kind.COMMIT,
    "log": Kind.LOG,
    "entries": Kind.TREE,
    "path": Kind.FILE,
    "clone_url": Kind.REPOSITORY,
    "parents": Kind.COMMIT,
}
_ENTRY_MARKS = {
    "value": Kind.REFS,
    "target": Kind.REFS,
    "name": Kind.INDEX,
    "clone_url": Kind.INDEX,
}

_NEXT_STEPS = {
    Kind.TREE: "for the commit, end the URL at the revision, with no final slash",
    Kind.FILE: "for the commit, end the URL at the revision, with no path",
    Kind.REFS: "to crawl them, give the repository's URL",
    Kind.INDEX: "to crawl them, give the host's URL with --all-repos",
    Kind.REPOSITORY: "to crawl it, give the repository's URL",
}


def kind_of(fields: Fields) -> Kind:
    if not fields:
        return Kind.EMPTY
    for name, kind in _MARKS.items():
        # A branch or a repository may be called "log", but then its value is an object.
        if name in fields and first_byte(fields[name]) != b"{":
            return kind
    with suppress(ValueError):
        entry = msgspec.json.decode(next(iter(fields.values())), type=Fields)
        for name, kind in _ENTRY_MARKS.items():
            if name in entry:
                return kind
    return Kind.UNKNOWN


def wrong_kind(found: Kind, wanted: Kind) -> WrongDocumentError:
    step = _NEXT_STEPS.get(found, "check the URL or the file")
    return WrongDocumentError(f"the document is {found.value}, not {wanted.value}; {step}")


def malformed(what: str, error: ValueError) -> WrongDocumentError:
    reason = "its text is not UTF-8" if isinstance(error, UnicodeError) else str(error)
    if len(reason) > 160:  # msgspec quotes a bad value whole, and ends with the field's path
        reason = f"{reason[:80]}...{reason[-60:]}"
    return WrongDocumentError(
        f"{what} is malformed ({reason}); compare it with the host's own ?format=JSON answer"
    )
