"""Requests and answers, apart from the sockets that carry them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from isal import isal_zlib

JSON = "application/json;charset=utf-8"
TEXT = "text/plain;charset=utf-8"
HTML = "text/html;charset=utf-8"


class Headers(dict[str, str]):
    """Kept in lower case, and found in any."""

    def __getitem__(self, name):
        return super().__getitem__(name.lower())

    def __contains__(self, name):
        return super().__contains__(name.lower())

    def get(self, name, default=None):
        return super().get(name.lower(), default)


@dataclass(eq=False)
class Request:
    """`ended` and `status` are set just before the answer is written; a reset has no status."""

    target: str  # as sent, undecoded
    path: str
    query: dict[str, str]
    headers: Headers
    connection: int
    started: float
    body: bytes = field(default=b"", repr=False)  # of a POST
    ended: float | None = None
    status: int | None = None
    with_files: Sequence[str] = field(default=(), repr=False)
    visited: int = 0  # commits that the host has read for its answer

    @property
    def accepts_gzip(self) -> bool:
        # The real server compares whole tokens, so "gzip;q=1.0" does not count.
        return "gzip" in map(str.strip, self.headers.get("Accept-Encoding", "").split(","))


@dataclass(frozen=True)
class Answer:
    body: bytes = b""
    content_type: str = JSON
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    gzipped: bool = False
    with_files: Sequence[str] = ()
    visited: int = 0
    listed: int = 0
    work: float = 0  # in units of the host's delay_per_commit
    stream: Iterator[bytes] | None = None  # in place of the body

    def compressed(self) -> "Answer":
        if self.gzipped or not self.body:
            return self
        return replace(self, body=isal_zlib.compress(self.body, 1, wbits=31), gzipped=True)

    def plain(self) -> "Answer":
        if not self.gzipped:
            return self
        return replace(self, body=isal_zlib.decompress(self.body, wbits=31), gzipped=False)


class Refusal(Exception):
    """Ends a request with an error page."""

    def __init__(self, status: int, cause: str | None = None) -> None:
        super().__init__(status, cause)
        page = f"<!DOCTYPE html><html><body><h1>Error {status}</h1>{cause or ''}</body></html>"
        headers = {"X-Gitiles-Error": cause} if cause else {}
        self.answer = Answer(page.encode(), HTML, status, headers)


def not_found() -> Refusal:
    return Refusal(404, "OBJECT_NOT_FOUND")


def wrong_type() -> Refusal:
    return Refusal(404, "UNSUPPORTED_OBJECT_TYPE")


def wrong_format() -> Refusal:
    return Refusal(400, "UNSUPPORTED_RESPONSE_FORMAT")


def corrupt() -> Refusal:
    return Refusal(500)


def not_imitated() -> Refusal:
    """For what the real server does and this one does not: a guess could mislead a test."""
    return Refusal(501, "NOT_IN_THE_TEST_SERVER")
