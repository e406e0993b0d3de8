"""The commands that answer over HTTP."""

import secrets
import socket
from collections.abc import Callable
from functools import partial

import click
import structlog

from worker import logs
from worker.cli.processes import supervise
from worker.pipeline.scheduler import run_scheduler
from worker.runtime import services
from worker.settings import PREFIX, Settings
from worker.tasks import worker_part
from worker.web import server

host = click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Off loopback, the pages and /api always need a token.",
)
port = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8080,
    show_default=True,
    help="0 takes any free port.",
)


@click.command()
@host
@port
def serve(host: str, port: int) -> None:
    """Take Gerrit's events and targets over HTTP, and serve the pages, the API and metrics.

    POST needs the token in GITILES_INGEST_API_TOKEN. Workers and a scheduler do the work.

    \b
    Example:
      GITILES_INGEST_API_TOKEN=$(openssl rand -hex 24) gitiles-ingest serve --host 0.0.0.0
    """
    logs.configure()
    # An embedded Redis is started. The user's own may be down, which /healthz is there to say.
    embedded = Settings.from_environment().redis_url is None
    with server.listen(host, port) as listener, services.connect(redis=embedded) as running:
        _announce(running.settings, listener)
        supervise(running, {"serve": partial(server.run, running.settings, listener)})


@click.command()
@host
@port
def up(host: str, port: int) -> None:
    """Run workers, a scheduler and `serve` until Ctrl-C, and restart any that dies.

    With no token set, it prints a link with one for this run, whose holder may fetch from any host.

    \b
    Example:
      gitiles-ingest watch add https://go.googlesource.com/example
      gitiles-ingest up
    """
    logs.configure()
    with (
        server.listen(host, port) as listener,
        services.connect(redis=True, create=True) as running,
    ):
        settings = running.settings
        token = None if settings.api_token or settings.read_token else secrets.token_hex(24)
        if token:  # not in the log, which others may collect
            print(f"To read and fetch, open: {server.url_of(listener)}?token={token}", flush=True)
        _announce(settings, listener)
        parts: dict[str, Callable[[], None]] = {
            "worker": worker_part(settings),
            "scheduler": partial(run_scheduler, settings),
            "serve": partial(server.run, settings, listener, token),
        }
        supervise(running, parts)


def _announce(settings: Settings, listener: socket.socket) -> None:
    log = structlog.get_logger()
    log.info("listening", url=server.url_of(listener))
    if settings.api_token is None:
        log.info("read-only", note=f"To take events and targets, set {PREFIX}API_TOKEN.")
