"""Just enough HTTP/1.1, with a thread for each connection."""

import socket
import ssl
import struct
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import responses
from urllib.parse import parse_qsl, unquote, urlsplit

from .messages import Answer, Headers, Request


def head(answer: Answer) -> bytes:
    headers = {"Content-Type": answer.content_type, "Content-Length": len(answer.body)}
    if answer.stream:
        headers = {"Content-Type": answer.content_type, "Transfer-Encoding": "chunked"}
    if answer.gzipped:
        headers["Content-Encoding"] = "gzip"
    lines = [f"HTTP/1.1 {answer.status} {responses.get(answer.status, 'Unknown')}"]
    lines += [f"{name}: {value}" for name, value in (headers | answer.headers).items()]
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


class Connection:
    def __init__(self, sock: socket.socket, port: int) -> None:
        self.socket = sock
        self.port = port
        self.keep_alive = True
        self._reader = sock.makefile("rb")

    def read(self) -> Request | None:
        """The next request, or None once the client leaves or stops speaking HTTP."""
        words = self._reader.readline().decode("latin-1").split()
        if len(words) != 3 or words[0] not in ("GET", "POST"):
            return None
        started, url, headers = time.monotonic(), urlsplit(words[1]), self._read_headers()
        self.keep_alive = headers.get("Connection", "").lower() != "close"
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        body = self._reader.read(int(headers.get("Content-Length", 0)))
        return Request(words[1], unquote(url.path), query, headers, self.port, started, body)

    def _read_headers(self) -> Headers:
        headers = Headers()
        while line := self._reader.readline().strip():
            name, _, value = line.decode("latin-1").partition(":")
            headers[name.lower()] = value.strip()
        return headers

    def reset_on_close(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.keep_alive = False

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


class Listener:
    def __init__(
        self, handle: Callable[[Request, Connection], None], tls: ssl.SSLContext | None
    ) -> None:
        self._handle = handle
        self._tls = tls
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=4096)
        self._open: dict[socket.socket, threading.Thread] = {}
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self.port: int = self._socket.getsockname()[1]
        self.stopping = threading.Event()

    def start(self) -> None:
        self._acceptor.start()

    def stop(self) -> None:
        if self.stopping.is_set():
            return
        self.stopping.set()
        # Closing a socket does not wake a thread that waits in accept().
        socket.create_connection(("127.0.0.1", self.port)).close()
        self._acceptor.join()
        self._socket.close()
        for sock, thread in self._open.copy().items():
            with suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_RDWR)  # below TLS, which is in use
            thread.join(timeout=5)

    def _accept(self) -> None:
        while not self.stopping.is_set():
            with suppress(OSError):
                self._spawn(*self._socket.accept())

    def _spawn(self, sock: socket.socket, address: tuple[str, int]) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._tls:
            # The first read shakes hands, so a silent client holds up only its own thread.
            sock = self._tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        connection = Connection(sock, address[1])
        thread = threading.Thread(target=self._serve, args=[connection], daemon=True)
        self._open[sock] = thread
        thread.start()

    def _serve(self, connection: Connection) -> None:
        try:
            with suppress(OSError):
                while connection.keep_alive and (request := connection.read()):
                    self._handle(request, connection)
        finally:
            connection.close()
            del self._open[connection.socket]
