"""Who may post, and who may see the status page."""

import hashlib
import hmac
import ipaddress
import re

from starlette.exceptions import HTTPException
from starlette.requests import Request

from worker.settings import PREFIX

_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")


def require_token(request: Request, token: str | None) -> None:
    if token is None:
        raise HTTPException(
            403, f"This server has no token, so it refuses. Start it with {PREFIX}API_TOKEN set."
        )
    offers = _offers(request)
    if not offers:
        raise HTTPException(
            401,
            "The token is missing. Send it as 'Authorization: Bearer TOKEN', or add ?token=TOKEN.",
            _CHALLENGE,
        )
    # Digests have one length, so the time taken says nothing of the token's length either.
    expected = _digest(token.encode(errors="surrogateescape"))
    if not any(hmac.compare_digest(_digest(offer), expected) for offer in offers):
        raise HTTPException(
            401, f"The token is wrong. Send the server's {PREFIX}API_TOKEN.", _CHALLENGE
        )


def is_local(request: Request) -> bool:
    """Not through a proxy, nor from a web page whose own name was pointed at this machine."""
    name = re.sub(r":\d+$", "", request.headers.get("host", "localhost")).strip("[]")
    return is_loopback(name) and not any(header in request.headers for header in _PROXY_HEADERS)


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"


def _offers(request: Request) -> list[bytes]:
    offers = []
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        offers.append(credentials.strip().encode("latin-1"))
    if in_query := request.query_params.get("token"):
        # A base64 token that was pasted into a URL has had each + read as a space.
        offers += [in_query.encode(), in_query.replace(" ", "+").encode()]
    return offers


def _digest(secret: bytes) -> bytes:
    return hashlib.sha256(secret).digest()
