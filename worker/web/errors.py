"""Every refusal is JSON that names its cause, and a line in the log that holds no URL."""

import structlog
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from worker.db.connection import describe_outage

log = structlog.get_logger()

_ROUTES = "POST /events/gerrit, POST /enqueue, GET /, GET /metrics and GET /healthz"
_ROUTERS_OWN = {
    404: f"There is no such route. The routes are {_ROUTES}.",
    405: f"The route does not take this method. The routes are {_ROUTES}.",
}


async def refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    status = error.status_code
    cause = _ROUTERS_OWN.get(status, error.detail)
    # A path that is no route may be a mistyped one, with the token in it.
    route = None if status in _ROUTERS_OWN else request.scope["path"]
    client = request.client.host if request.client else None
    log.warning("refused", route=route, status=status, client=client, error=cause)
    return JSONResponse({"error": cause}, status, error.headers)


async def outage(request: Request, error: Exception) -> Response:
    log.warning("outage", route=request.scope["path"], error=describe_outage(error))
    cause = "Postgres does not answer, so the work may not be queued. Send it again."
    return JSONResponse({"error": cause}, 503, {"Retry-After": "1"})
