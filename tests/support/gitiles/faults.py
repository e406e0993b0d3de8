"""Ways for a host to misbehave, for `Gitiles.inject` and `Gitiles.before`."""

import struct
from dataclasses import dataclass, replace
from itertools import chain, repeat

from .exchange import Exchange
from .messages import HTML, TEXT, Answer, Request
from .wire import head


class Fault:
    def suits(self, request: Request) -> bool:
        """An injected fault is not spent on a request that it would leave as it is."""
        return True

    def serve(self, exchange: Exchange) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Status(Fault):
    code: int
    headers: dict[str, str] | None = None
    body: bytes | str = b"The host cannot answer this request.\n"

    def serve(self, exchange: Exchange) -> None:
        body = self.body.encode() if isinstance(self.body, str) else self.body
        exchange.send(Answer(body, TEXT, self.code, self.headers or {}))


@dataclass(frozen=True)
class Html(Fault):
    """A sign-in page with status 200."""

    def serve(self, exchange: Exchange) -> None:
        page = (
            b"<!DOCTYPE html>\n<html><head><title>Sign in</title></head><body>"
            b'<form method="post"><input name="user"><button>Sign in</button></form></body></html>'
        )
        exchange.send(Answer(page, HTML))


@dataclass(frozen=True)
class CutOff(Fault):
    """The connection closes halfway through the promised body."""

    def serve(self, exchange: Exchange) -> None:
        answer = exchange.answer()
        exchange.end(answer.status)
        exchange.connection.keep_alive = False
        exchange.connection.socket.sendall(head(answer) + _first_half(answer.body))


@dataclass(frozen=True)
class Truncated(Fault):
    """Half the document, in an answer that is sound as HTTP."""

    def serve(self, exchange: Exchange) -> None:
        answer = exchange.answer().plain()
        exchange.send(replace(answer, body=_first_half(answer.body), with_files=()))


@dataclass(frozen=True)
class Reset(Fault):
    def serve(self, exchange: Exchange) -> None:
        exchange.end(None)
        exchange.connection.reset_on_close()


@dataclass(frozen=True)
class Trickle(Fault):
    """A body, or with `headers` a header, that never ends and never falls silent."""

    headers: bool = False
    interval: float = 0.1

    def serve(self, exchange: Exchange) -> None:
        exchange.request.status = 200
        exchange.connection.keep_alive = False
        if self.headers:
            opening, drops = b"HTTP/1.1 200 OK\r\nX-Padding: ", repeat(ord("x"))
        else:
            # A length that no size limit refuses, and that takes a day to reach.
            opening = head(Answer(headers={"Content-Length": "1000000"}))
            drops = chain(b")]}'\n{", repeat(ord(" ")))
        exchange.connection.socket.sendall(opening)
        while not exchange.client_leaves_within(self.interval):
            exchange.connection.socket.sendall(bytes([next(drops)]))


@dataclass(frozen=True)
class EndlessPack(Fault):
    """A pack of one huge blob, at twenty pieces a second."""

    PIECE = 60_000

    def serve(self, exchange: Exchange) -> None:
        exchange.request.status, exchange.connection.keep_alive = 200, False
        send = exchange.connection.socket.sendall
        send(head(Answer(headers={"Content-Length": str(10**12)})))
        start = b"PACK\0\0\0\2\0\0\0\1\xb0\x80\x80\x80\x10\x78\x01"
        stored = b"\0" + struct.pack("<HH", self.PIECE, 0xFFFF - self.PIECE) + bytes(self.PIECE)
        for data in chain([start], repeat(stored)):
            if exchange.client_leaves_within(0.05):
                return
            send(b"%04x\1%b" % (len(data) + 5, data))


@dataclass(frozen=True)
class Stall(Fault):
    """Silence, then the normal answer."""

    seconds: float

    def serve(self, exchange: Exchange) -> None:
        if not exchange.stopping.wait(self.seconds):
            exchange.send(exchange.answer())


@dataclass(frozen=True)
class Redirect(Fault):
    url: str

    def serve(self, exchange: Exchange) -> None:
        exchange.send(Answer(b"", HTML, 302, {"Location": self.url}))


@dataclass(frozen=True)
class Body(Fault):
    """These very bytes with status 200. `gzipped` says that they are compressed already."""

    body: bytes
    gzipped: bool = False

    def serve(self, exchange: Exchange) -> None:
        exchange.send(Answer(self.body, gzipped=self.gzipped))


@dataclass(frozen=True)
class HideRef(Fault):
    """A `+refs` answer that lacks one ref, given by its full name."""

    name: str

    def suits(self, request: Request) -> bool:
        _, found, rest = request.path.partition("/+refs")
        return bool(found) and f"{self.name}/".startswith(f"refs{rest.rstrip('/')}/")

    def serve(self, exchange: Exchange) -> None:
        exchange.send(exchange.answer(hidden_ref=self.name))


def _first_half(body: bytes) -> bytes:
    return body[: len(body) // 2]
