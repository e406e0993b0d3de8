"""The JSON API under /api/v1."""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from worker.web import parameters
from worker.web.api import openapi
from worker.web.api.endpoints import ENDPOINTS, PREFIX, Endpoint
from worker.web.auth import Access
from worker.web.readers import Readers

_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


def routes(access: Access, readers: Readers) -> list[Route]:
    document = openapi.document()

    async def describe(_: Request) -> object:
        return document

    async def ask(endpoint: Endpoint, request: Request) -> object:
        return await endpoint.answer(readers, parameters.of_request(request, endpoint.asked))

    async def respond(answer: Callable[[Request], Awaitable[object]], request: Request) -> Response:
        access.require_reader(request)
        body = msgspec.json.encode(await answer(request))
        return Response(body, headers=_HEADERS, media_type="application/json")

    return [
        Route(f"{PREFIX}/openapi.json", partial(respond, describe)),
        *(Route(PREFIX + each.path, partial(respond, partial(ask, each))) for each in ENDPOINTS),
    ]
