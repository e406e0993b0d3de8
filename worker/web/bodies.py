"""Reading a request's body, up to the limit, as typed JSON."""

from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from worker import limits
from worker.text import as_text, brief

Shape = TypeVar("Shape")

_TOO_LARGE = (
    f"The body is larger than {limits.HTTP_BODY_BYTES // limits.MIB} MiB. Send it in smaller parts."
)


async def read(request: Request) -> bytes:
    if int(request.headers.get("content-length", 0)) > limits.HTTP_BODY_BYTES:
        raise HTTPException(413, _TOO_LARGE)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limits.HTTP_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
    except ClientDisconnect:
        raise HTTPException(400, "The body was cut off. Send it again.") from None
    return bytes(body)


def decode(body: bytes, shape: type[Shape], wanted: str) -> Shape:
    try:
        # Bad bytes are passed on, so that they matter only in a field that is read.
        text = as_text(body, "surrogateescape").read()
        return msgspec.json.decode(text.encode(errors="surrogateescape"), type=shape)
    except msgspec.DecodeError as error:
        cause = brief(str(error))
    except UnicodeError:
        cause = "It is not UTF-8"
    except RecursionError:
        cause = "It is nested too deeply"
    raise HTTPException(400, f"Cannot read the body. {cause}. Send {wanted}.")
