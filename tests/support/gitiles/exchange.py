"""One request on its way to an answer: all that a fault can act on."""

import select
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from threading import Event

from .messages import Answer, Request
from .wire import Connection, head


@dataclass
class Exchange:
    request: Request
    connection: Connection
    stopping: Event
    respond: Callable[[Request, str | None], Answer]
    on_end: Callable[[], None]

    def answer(self, hidden_ref: str | None = None) -> Answer:
        """What a healthy host would say."""
        return self.respond(self.request, hidden_ref)

    def send(self, answer: Answer) -> None:
        self.request.with_files, self.request.visited = answer.with_files, answer.visited
        self.end(answer.status)
        self.connection.socket.sendall(head(answer) + answer.body)
        for chunk in chain(answer.stream, [b""]) if answer.stream else ():
            self.connection.socket.sendall(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def end(self, status: int | None) -> None:
        """Comes before the last write, or a client could see its request still in flight."""
        if self.request.ended is None:
            self.request.status = status
            self.request.ended = time.monotonic()
            self.on_end()

    def client_leaves_within(self, seconds: float) -> bool:
        """Also true when the server stops, since that shuts the socket down."""
        poll = select.poll()
        poll.register(self.connection.socket, select.POLLIN)
        return bool(poll.poll(seconds * 1000))
