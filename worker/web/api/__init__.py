"""The JSON API under /api/v1."""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from worker.web import parameters
from worker.web.api import openapi
from worker.web.api.asking import Asker, Queue, Queued
from worker.web.api.endpoints import ENDPOINTS, PREFIX, Endpoint
from worker.web.auth import Access
from worker.web.enqueue import EnqueueResponse
from worker.web.readers import Readers

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


def routes(access: Access, readers: Readers, queuer: Callable[[Request], Queue]) -> list[Route]:
    document = openapi.document()

    async def describe(_: Request) -> object:
        return document

    async def ask(endpoint: Endpoint, request: Request) -> object:
        asker = Asker(readers, partial(queuer, request))
        return await endpoint.answer(asker, parameters.of_request(request, endpoint.asked))

    async def respond(answer: Callable[[Request], Awaitable[object]], request: Request) -> Response:
        access.require_reader(request)
        try:
            status, body = 200, await answer(request)
        except Queued as queued:
            status, body = 202, EnqueueResponse([queued.job])
        return Response(msgspec.json.encode(body), status, _HEADERS, "application/json")

    return [
        Route(f"{PREFIX}/openapi.json", partial(respond, describe)),
        *(Route(PREFIX + each.path, partial(respond, partial(ask, each))) for each in ENDPOINTS),
    ]
