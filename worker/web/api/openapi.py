"""The OpenAPI document, made from the types that the routes read and return."""

import inspect
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from worker.web.api.endpoints import ENDPOINTS, PREFIX, Endpoint
from worker.web.enqueue import EnqueueRequest, EnqueueResponse

Json = dict[str, Any]

_REFUSALS = {
    "400": "A parameter or the body is not valid.",
    "401": "The token is missing or wrong.",
    "403": "The server has no token, or this one does not allow it.",
    "503": "Postgres does not answer, or the server is busy. Try again.",
}
_UNANSWERED = {
    "404": "The answer depends on something that is not stored.",
    "409": "A short ID or a name fits several things.",
    "504": "The question ran past its time limit.",
}


class Refusal(Struct):
    """The cause, and what to do next. With 404, `missing` is what `fetch=1` would fetch first."""

    error: str
    missing: list[str] = []


def document() -> Json:
    bodies = [endpoint.asked for endpoint in ENDPOINTS if endpoint.method == "POST"]
    types = [
        Refusal,
        EnqueueRequest,
        EnqueueResponse,
        *bodies,
        *(endpoint.returns for endpoint in ENDPOINTS),
    ]
    schemas, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    refusal, asked, queued, *answers = schemas
    posted = {shape: answers.pop(0) for shape in bodies}

    def responses(status: str, answer: Json, refusals: dict[str, str]) -> Json:
        others = {code: _body(refusal, cause) for code, cause in sorted(refusals.items())}
        return {status: _body(answer, "The answer."), **others}

    fetching = {"202": _body(queued, "What is missing is queued. Ask again once it is done.")}
    paths: Json = {
        PREFIX + endpoint.path: {
            endpoint.method.lower(): {
                "operationId": endpoint.answer.__name__,
                "summary": inspect.getdoc(endpoint.answer),
                **(
                    {
                        "requestBody": {
                            "required": True,
                            **_body(posted[endpoint.asked], "The question."),
                        }
                    }
                    if endpoint.asked in posted
                    else {"parameters": _parameters(endpoint)}
                ),
                "responses": responses("200", answer, _REFUSALS | _UNANSWERED)
                | (fetching if "fetch" in endpoint.asked.__struct_fields__ else {}),
            }
        }
        for endpoint, answer in zip(ENDPOINTS, answers, strict=True)
    }
    paths["/enqueue"] = {
        "post": {
            "operationId": "enqueue",
            "summary": "Queues targets for running workers. It needs the API's token.",
            "requestBody": {"required": True, **_body(asked, "What to queue.")},
            "responses": responses("202", queued, _REFUSALS | {"413": "The body is too large."}),
        }
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "gitiles-ingest", "version": version("gitiles-ingest")},
        "servers": [{"url": "../.."}],  # relative, so that it also holds below a proxy's path
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _body(schema: Json, description: str) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _parameters(endpoint: Endpoint) -> list[Json]:
    (shape,) = msgspec.json.schema_components([endpoint.asked])[1].values()
    found = []
    for name, schema in shape["properties"].items():
        given = schema.get("anyOf", [schema])[0]  # a query has no null: it leaves the name out
        found.append(
            {
                "name": name,
                "in": "path" if f"{{{name}}}" in endpoint.path else "query",
                "required": name in shape["required"],
                "description": given.pop("description", ""),
                "schema": given,
            }
        )
    return found
