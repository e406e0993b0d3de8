"""The JSON API under /api/v1."""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from worker.text import as_text
from worker.web import bodies, parameters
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
        if endpoint.method == "POST":
            return await endpoint.answer(asker, await _posted(request, endpoint.asked))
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
        *(
            Route(PREFIX + each.path, partial(respond, partial(ask, each)), methods=[each.method])
            for each in ENDPOINTS
        ),
    ]


class _BesideABody(Struct):
    fetch: bool = False


async def _posted(request: Request, shape: type[parameters.Asked]) -> parameters.Asked:
    """A JSON body; or parameters as for a GET, and then the body is the failure as plain text."""
    body = await bodies.read(request)
    if "repo" in request.query_params:
        text = as_text(body).read()
        if request.headers.get("content-type", "").startswith("application/json"):
            text = bodies.decode(body, dict[str, str], '{"failure": TEXT}').get("failure", "")
        asked = parameters.of_request(request, shape)
        return replace(asked, failure=text) if text else asked
    asked = bodies.decode(body, shape, "JSON with repo, old, new and failure")
    return (
        replace(asked, fetch=True) if parameters.of_request(request, _BesideABody).fetch else asked
    )
