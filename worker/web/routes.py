"""The routes. Whatever waits on Postgres or Redis runs in a thread."""

import asyncio
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from worker.control import events
from worker.control.events import Dropped, Ignored, Outcome, Push
from worker.db.connection import OUTAGES, Database
from worker.errors import ServiceError, TimeLimitError, UsageError
from worker.query.health import backlog
from worker.query.health.backlog import Host
from worker.questions.ask import Question
from worker.settings import Settings
from worker.sources import ratelimit
from worker.web import api, bodies, enqueue, errors, gerrit, metrics
from worker.web.api.asking import Queue
from worker.web.auth import Access, Permit
from worker.web.batching import Batcher
from worker.web.enqueue import EnqueueRequest
from worker.web.pages import missing, status
from worker.web.pages.site import Site
from worker.web.pages.view import View
from worker.web.readers import Readers, WhileConnected

log = structlog.get_logger()

_AT_ONCE = 3  # lists of targets, so that events always find a thread and a connection
_PROBE_SECONDS = 8  # PgBouncer keeps a client waiting for two minutes for a Postgres that is down


def create_app(settings: Settings, access: Access, stopping: Callable[[], bool]) -> Starlette:
    readers = Readers(settings, stopping)
    site = Site(access, readers)
    ways_in = _WaysIn(Database(settings, name="serve"), access)
    health = _Health(settings, readers, access)
    app = Starlette(
        routes=[
            Route("/events/gerrit", ways_in.gerrit_event, methods=["POST"]),
            Route("/enqueue", ways_in.enqueue, methods=["POST"]),
            site.route("/queue", ways_in.form, method="POST"),
            site.route("/", health.page),
            *site.questions(ways_in.form_queuer),
            *api.routes(access, readers, ways_in.queuer),
            Route("/metrics", health.metrics),
            Route("/healthz", health.healthz),
            Mount("/static", StaticFiles(packages=[("worker.web", "static")])),
        ],
        middleware=[Middleware(WhileConnected, but=("/events/gerrit", "/enqueue", "/queue"))],
        exception_handlers={
            HTTPException: site.refusal,
            **dict.fromkeys(errors.UNANSWERED, errors.unanswered),
            **dict.fromkeys(OUTAGES, errors.outage),
        },
    )
    app.router.redirect_slashes = False  # a redirect would repeat the token, and drop the body
    return app


class _WaysIn:
    def __init__(self, database: Database, access: Access) -> None:
        self._database = database
        self._access = access
        self._pushes = Batcher(self._announce)
        self._checks = Batcher(self._check_everything)
        self._turns = asyncio.Semaphore(_AT_ONCE)

    async def gerrit_event(self, request: Request) -> Response:
        self._access.require_api_token(request)
        event, host = gerrit.read(await bodies.read(request)), _host(request)
        try:
            match event:
                case Push():
                    outcome = await self._pushes.submit((event.project, host), event)
                    return _accepted(request, outcome, project=event.project)
                case Dropped():
                    return _accepted(request, await self._checks.submit(host, event))
        except UsageError as error:  # logged, unlike a question's: no one reads a webhook's answers
            raise HTTPException(errors.status_of(error), str(error)) from None
        return _accepted(request, event)

    async def enqueue(self, request: Request) -> Response:
        permit = self._access.require_api_token(request)
        asked = bodies.decode(await bodies.read(request), EnqueueRequest, enqueue.WANTED)
        async with self._turns:
            jobs = await run_in_threadpool(enqueue.enqueue, self._database, asked, permit)
        return _accepted(request, jobs)

    async def form(self, request: Request, view: View) -> Response:
        """The button on a page that lacks something."""
        queue = self.form_queuer(request)
        form = missing.read_form(await bodies.read(request))
        return view.redirect(form.following(await queue(form.question())))

    def form_queuer(self, request: Request) -> Queue:
        return partial(self._fetch, request, self._access.require_own_form(request))

    def queuer(self, request: Request) -> Queue:
        """For a question of the API that is asked to fetch."""
        return partial(self._fetch, request, self._access.require_api_token(request))

    async def _fetch(self, request: Request, permit: Permit, question: Question[Any]) -> int:
        async with self._turns:
            job = await run_in_threadpool(enqueue.fetch, self._database, question, permit)
        log.info("accepted", route=errors.route(request), job=job, jobs=1)
        return job

    def _announce(self, source: tuple[str, str | None], pushes: list[Push]) -> list[Outcome]:
        with self._database.transaction() as tx:
            return events.announce(tx, pushes, host=source[1])

    def _check_everything(self, host: str | None, drops: list[Dropped]) -> list[Outcome]:
        with self._database.transaction() as tx:
            return [events.check_everything(tx, host)] * len(drops)


class _Health:
    def __init__(self, settings: Settings, readers: Readers, access: Access) -> None:
        self._readers = readers
        self._access = access
        self._redis = ratelimit.connect(settings)
        self._hosts: Batcher[None, None, list[Host] | None] = Batcher(
            lambda _, callers: [backlog.read_hosts(self._redis, settings)] * len(callers)
        )
        self._probes = Batcher(self._probe)

    async def page(self, _: Request, view: View) -> Response:
        known = await self._hosts.submit(None, None)
        return await self._readers.inspect(partial(status.page, view, known))

    async def metrics(self, request: Request) -> Response:
        try:
            ledger = await self._readers.inspect(metrics.of_ledger)
        except (*OUTAGES, TimeLimitError):
            ledger = []
        known = await self._hosts.submit(None, None)
        text = metrics.render(ledger, known, named=self._access.may_see_names(request))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def healthz(self, _: Request) -> Response:
        postgres, redis = await asyncio.gather(self._health("postgres"), self._health("redis"))
        healthy = postgres == redis == "ok"
        return JSONResponse({"postgres": postgres, "redis": redis}, 200 if healthy else 503)

    async def _health(self, service: str) -> str:
        try:
            return await asyncio.wait_for(self._probes.submit(service, None), _PROBE_SECONDS)
        except TimeoutError:
            return "down"

    def _probe(self, service: str, callers: list[None]) -> list[str]:
        """The cause goes to the log only, since it names addresses and the route is open."""
        try:
            if service == "redis":
                ratelimit.require_redis(self._redis)
            else:
                self._readers.database.connect().close()  # a pooled one has no time limit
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
