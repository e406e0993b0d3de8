"""Every refusal is JSON that names its cause, and a line in the log that holds no URL."""

import structlog
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from worker.control.events import UnwatchedHostError
from worker.db.connection import describe_outage
from worker.errors import AmbiguousError, NotStoredError, TimeLimitError, UsageError

log = structlog.get_logger()

# Why a question has no answer. The first that fits counts.
UNANSWERED = {
    UnwatchedHostError: 403,
    NotStoredError: 404,
    AmbiguousError: 409,
    UsageError: 400,
    TimeLimitError: 504,
}

_ROUTES = (
    "POST /events/gerrit, POST /enqueue, GET /, GET /ask, GET /metrics, GET /healthz, "
    "and those in GET /api/v1/openapi.json"
)
_ROUTERS_OWN = {
    404: f"There is no such route. The routes are {_ROUTES}.",
    405: f"The route does not take this method. The routes are {_ROUTES}.",
}


async def refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse({"error": logged(request, error)}, error.status_code, error.headers)


def logged(request: Request, error: HTTPException) -> str:
    status = error.status_code
    cause = _ROUTERS_OWN.get(status, error.detail)
    # A path that is no route may be a mistyped one, with the token in it.
    path = None if status in _ROUTERS_OWN else route(request)
    client = request.client.host if request.client else None
    log.warning("refused", route=path, status=status, client=client, error=cause)
    return cause


async def unanswered(_: Request, error: Exception) -> Response:
    """Not logged, since the cause quotes the question."""
    missing = {"missing": list(error.missing)} if isinstance(error, NotStoredError) else {}
    return JSONResponse({"error": str(error), **missing}, status_of(error))


def status_of(error: Exception) -> int:
    return next(status for kind, status in UNANSWERED.items() if isinstance(error, kind))


async def outage(request: Request, error: Exception) -> Response:
    log.warning("outage", route=route(request), error=describe_outage(error))
    cause = (
        "Postgres does not answer, so the work may not be queued. Send it again."
        if request.method == "POST"
        else "Postgres does not answer. Ask again."
    )
    return JSONResponse({"error": cause}, 503, {"Retry-After": "1"})


def route(request: Request) -> str:
    path: str = request.scope["path"]
    for name, value in request.path_params.items():
        path = f"{path.removesuffix(value)}{{{name}}}"
    return path
