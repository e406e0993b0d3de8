"""Turns an HTTP answer into a body, or into the error whose type says what to do."""

import email.utils
import io
import re
import time

import httpx2

from worker.errors import (
    GarbledError,
    GatewayError,
    HostError,
    IngestError,
    NotFoundError,
    PassingError,
    PermanentError,
)
from worker.formats.answers import Body, too_large

UNKNOWN_REPOSITORY = ("CANNOT_PARSE_GITILES_VIEW", "REPOSITORY_NOT_FOUND")
NO_SUCH_OBJECT, NOT_A_COMMIT = KNOWN_REPOSITORY = ("OBJECT_NOT_FOUND", "UNSUPPORTED_OBJECT_TYPE")


def read_body(response: httpx2.Response, limit: int) -> Body:
    """Takes the bytes as they come. Inflating them, within the same limit, is left to `Body`."""
    encoding = response.headers.get("Content-Encoding", "").lower().removeprefix("x-")
    if encoding not in ("gzip", "identity", ""):
        raise GarbledError("The answer has an encoding other than gzip. Check any proxy between.")
    length = response.headers.get("Content-Length", "")
    if length.isdecimal() and float(length) > limit:
        raise too_large(limit, response.headers.get("Content-Type", "").startswith("text/plain"))
    data = io.BytesIO()  # which gives its bytes up without a copy
    for chunk in response.iter_raw():
        data.write(chunk)
        if data.tell() > limit:
            raise Body(data.getvalue(), encoding == "gzip", limit).too_large()
    return Body(data.getvalue(), encoding == "gzip", limit)


def is_html(response: httpx2.Response, body: Body) -> bool:
    start = body.head(256).lstrip()
    labelled = "html" in response.headers.get("Content-Type", "")
    return start.startswith(b"<") or (labelled and not start.startswith(b")]}'"))


def retry_after(response: httpx2.Response) -> float | None:
    text = response.headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    until = _http_date(text)
    # Against the host's own clock, which may differ from ours.
    now = _http_date(response.headers.get("Date", "")) or time.time()
    return None if until is None else max(until - now, 0)


def error_for(response: httpx2.Response, host: str) -> IngestError:
    status = response.status_code
    answered = f"{host} answered {status} {httpx2.codes.get_reason_phrase(status)}".rstrip()
    if status == 404:
        reason = response.headers.get("X-Gitiles-Error", "")
        return NotFoundError(f"{answered}: {_not_found(reason)}", reason)
    if status == 500:
        return HostError(f"{answered}. Try again when the host is well.")
    if status in (502, 504):
        return GatewayError(f"{answered}. Try again when the host is well.")
    if status > 500 or status in (408, 409):
        return PassingError(f"{answered}. Try again when the host is well.")
    return PermanentError(f"{answered}. Check that the URL opens in a browser.")


def _not_found(reason: str) -> str:
    if reason in UNKNOWN_REPOSITORY:
        return "it has no such repository. Check the URL; a private one needs credentials."
    if reason == NOT_A_COMMIT:
        return "the revision is not a commit. Give a commit's ID."
    if reason == NO_SUCH_OBJECT:
        return "the repository has no such revision. Check the ID, and that it was pushed."
    return "no such revision or repository. Check the URL."


def _http_date(text: str) -> float | None:
    try:
        parts = email.utils.parsedate_tz(text)  # with no zone it gives UTC, as HTTP means it
        return None if parts is None else email.utils.mktime_tz(parts)
    except (ValueError, OverflowError):
        return None
