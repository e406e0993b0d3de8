"""The routes. Whatever waits on Postgres or Redis runs in a thread."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from typing import TypeVar

import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from worker.control import events
from worker.control.events import Dropped, Ignored, Outcome, Push
from worker.db.connection import OUTAGES, Database, describe_outage
from worker.errors import ServiceError
from worker.gitiles import ratelimit
from worker.query.health import hosts
from worker.query.health.hosts import Host
from worker.settings import Settings
from worker.web import auth, bodies, enqueue, errors, gerrit, metrics, page
from worker.web.batching import Batcher

log = structlog.get_logger()

Rendered = TypeVar("Rendered")
_AT_ONCE = 3  # of each sort of slow request, so that events always find a thread and a connection


def create_app(settings: Settings, *, on_loopback: bool) -> Starlette:
    database = Database(settings, name="serve")
    ways_in, health = _WaysIn(settings, database), _Health(settings, database, on_loopback)
    app = Starlette(
        routes=[
            Route("/events/gerrit", ways_in.gerrit_event, methods=["POST"]),
            Route("/enqueue", ways_in.enqueue, methods=["POST"]),
            Route("/", health.page),
            Route("/metrics", health.metrics),
            Route("/healthz", health.healthz),
            Mount("/static", StaticFiles(packages=[("worker.web", "static")])),
        ],
        exception_handlers={HTTPException: errors.refusal, **dict.fromkeys(OUTAGES, errors.outage)},
    )
    app.router.redirect_slashes = False  # a redirect would repeat the token, and drop the body
    return app


class _WaysIn:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._pushes = Batcher(self._announce)
        self._checks = Batcher(self._check_everything)
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def gerrit_event(self, request: Request) -> Response:
        auth.require_token(request, self._settings.api_token)
        event, host = gerrit.read(await bodies.read(request)), _host(request)
        match event:
            case Push():
                outcome = await self._pushes.submit((event.project, host), event)
                return _accepted(request, outcome, project=event.project)
            case Dropped():
                return _accepted(request, await self._checks.submit(host, event))
        return _accepted(request, event)

    async def enqueue(self, request: Request) -> Response:
        auth.require_token(request, self._settings.api_token)
        body, allowed = await bodies.read(request), self._settings.allowed_hosts
        async with self._turns:
            jobs = await run_in_threadpool(enqueue.enqueue, self._database, body, allowed)
        return _accepted(request, jobs)

    def _announce(self, source: tuple[str, str | None], pushes: list[Push]) -> list[Outcome]:
        with self._database.transaction() as tx:
            return events.announce(tx, pushes, host=source[1])

    def _check_everything(self, host: str | None, drops: list[Dropped]) -> list[Outcome]:
        with self._database.transaction() as tx:
            return [events.check_everything(tx, host)] * len(drops)


class _Health:
    def __init__(self, settings: Settings, database: Database, on_loopback: bool) -> None:
        self._settings = settings
        self._database = database
        self._redis = ratelimit.connect(settings)
        self._on_loopback = on_loopback
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self._probes = Batcher(self._probe)

    async def page(self, request: Request) -> Response:
        if not (self._on_loopback and auth.is_local(request)):
            auth.require_token(request, self._settings.api_token)
        render = partial(page.render, query=request.query_params)
        try:
            return HTMLResponse(await self._render(render), headers=page.HEADERS)
        except OUTAGES as error:
            return HTMLResponse(page.render_outage(describe_outage(error)), 503, page.HEADERS)

    async def metrics(self, _: Request) -> Response:
        return Response(await self._render(metrics.render), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def healthz(self, _: Request) -> Response:
        postgres, redis = await asyncio.gather(
            self._probes.submit("postgres", None), self._probes.submit("redis", None)
        )
        healthy = postgres == redis == "ok"
        return JSONResponse({"postgres": postgres, "redis": redis}, 200 if healthy else 503)

    async def _render(self, render: Callable[[Database, list[Host] | None], Rendered]) -> Rendered:
        async with self._turns:
            return await run_in_threadpool(
                lambda: render(self._database, hosts.read(self._redis, self._settings))
            )

    def _probe(self, service: str, callers: list[None]) -> list[str]:
        """The cause goes to the log only, since it names addresses and the route is open."""
        try:
            if service == "redis":
                ratelimit.require_redis(self._redis)
            else:
                self._database.connect().close()  # unlike a pooled one, this has a time limit
        except ServiceError as error:
            log.warning("outage", error=str(error))
            return ["down"] * len(callers)
        return ["ok"] * len(callers)


def _host(request: Request) -> str | None:
    """As a canonical URL has it, even if a scheme or a final slash was pasted with it."""
    text = request.query_params.get("host", "").strip().lower()
    return re.sub(r"^https?://|(:443|:80)?/?$", "", text) or None


def _accepted(request: Request, outcome: Outcome, **context: str) -> Response:
    if isinstance(outcome, Ignored):
        log.debug("ignored", route=request.scope["path"], reason=outcome.reason, **context)
        return JSONResponse({"jobs": [], "ignored": outcome.reason}, 202)
    log.info("accepted", route=request.scope["path"], job=outcome[0], jobs=len(outcome), **context)
    return JSONResponse({"jobs": outcome}, 202)
