"""Runs the routes on a socket."""

import socket

import uvicorn

from worker.errors import UsageError
from worker.settings import Settings
from worker.web.auth import Access, is_loopback
from worker.web.routes import create_app

_BACKLOG = 2048  # a burst of events may bring a connection each
_STOP_SECONDS = 5


def listen(host: str, port: int) -> socket.socket:
    """Bound apart from serving, so that callers wait in line while a dead server is replaced."""
    try:
        family, *_, address = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        cause = (getattr(error, "strerror", None) or "not a valid name").partition(" (while")[0]
        raise UsageError(
            f"Cannot listen on {host!r}, port {port}: {cause}. Give another --port or --host."
        ) from None
    # Inherited by each connection, whose answers would otherwise wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def run(settings: Settings, listener: socket.socket, run_token: str | None = None) -> None:
    on_loopback = is_loopback(listener.getsockname()[0])
    access = Access(settings, on_loopback=on_loopback, run_token=run_token)
    config = uvicorn.Config(
        create_app(settings, access, stopping=lambda: server.should_exit),
        access_log=False,  # it would print ?token=
        log_config=None,
        ws="none",
        lifespan="off",
        server_header=False,
        backlog=_BACKLOG,
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    server: uvicorn.Server = uvicorn.Server(config)
    server.run([listener])
