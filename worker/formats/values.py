"""IDs and text, in the form that the records promise."""

import hashlib
import re
from binascii import a2b_hex

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")

# Python knows these codecs and Java does not; some of them take quadratic time.
_NOT_CHARSETS = re.compile(r"idna|punycode|escape|charmap|u(tf)?[-_.:]*7", re.IGNORECASE)


def object_id(text: str, field: str) -> str:
    try:
        sha = a2b_hex(text).hex()  # checks and lower-cases, quicker than a pattern
    except ValueError:
        sha = ""
    if len(sha) != 40:
        raise ValueError(f"{field} is not an ID of 40 hex digits")
    return sha


def object_ids(texts: list[str], field: str) -> list[str]:
    """For texts of 40 characters each."""
    if not "".join(texts).encode().translate(None, b"0123456789abcdef"):
        return texts
    return [object_id(text, field) for text in texts]


def blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest()


def without_nul(text: str) -> str:
    """Enough for text from the JSON decoder, which never yields a lone surrogate."""
    return text.replace("\0", "\ufffd")


def decode_text(data: bytes, charset: str | None = None) -> str:
    """Decode in JGit's order: UTF-8, then the declared charset, then Latin-1."""
    try:
        return without_nul(data.decode())
    except UnicodeDecodeError:
        if charset is None or _NOT_CHARSETS.search(charset):
            charset = "latin-1"
    try:
        return _UNSTORABLE.sub("\ufffd", data.decode(charset))
    except (LookupError, ValueError):
        return without_nul(data.decode("latin-1"))
