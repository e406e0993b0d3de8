"""Who may read, and who may queue work."""

import hashlib
import hmac
import ipaddress
import re

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from worker.settings import PREFIX, Settings

_CHALLENGE = {"WWW-Authenticate": "Bearer"}
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")
_COOKIE = "gitiles_ingest"


class _Token:
    def __init__(self, token: str) -> None:
        secret = token.encode(errors="surrogateescape")
        self._digest = _digest(secret)
        # Not the token itself, since a browser sends a cookie to every port of a host.
        self.cookie = hmac.new(secret, b"pages", "sha256").hexdigest()

    def is_offered(self, request: Request) -> bool:
        # Digests have one length, so the time taken says nothing of the token's length either.
        return any(hmac.compare_digest(_digest(offer), self._digest) for offer in _offers(request))

    def is_remembered(self, request: Request) -> bool:
        return hmac.compare_digest(request.cookies.get(_COOKIE, "").encode(), self.cookie.encode())


class Access:
    def __init__(self, settings: Settings, *, on_loopback: bool) -> None:
        self._api = [_Token(settings.api_token)] if settings.api_token else []
        self._read = [_Token(settings.read_token)] if settings.read_token else []
        self._on_loopback = on_loopback

    def require_reader(self, request: Request) -> None:
        tokens = self._api + self._read
        if (self._on_loopback and _is_local(request)) or _has_any(request, tokens):
            return
        raise _refusal(request, tokens, f"{PREFIX}READ_TOKEN or {PREFIX}API_TOKEN")

    def require_api_token(self, request: Request) -> None:
        """In the request itself. A cookie does not serve, so no other site can borrow it."""
        if any(token.is_offered(request) for token in self._api):
            return
        if _has_any(request, self._read):
            raise HTTPException(
                403, f"The read token cannot queue anything. Send the server's {PREFIX}API_TOKEN."
            )
        raise _refusal(request, self._api, f"{PREFIX}API_TOKEN")

    def may_queue(self, request: Request) -> bool:
        """Whether a page shows its viewer the button that queues work."""
        return _has_any(request, self._api)

    def require_own_form(self, request: Request) -> None:
        if not self.may_queue(request):
            self.require_api_token(request)
        if not _is_same_origin(request):
            raise HTTPException(
                403, "This route takes only the pages' own forms. Programs use POST /enqueue."
            )

    def remember(self, request: Request, response: Response) -> None:
        """So that links between the pages, and addresses that people share, hold no token."""
        for token in self._read + self._api:
            if token.is_offered(request):
                scheme = request.headers.get("x-forwarded-proto", request.scope["scheme"])
                response.set_cookie(_COOKIE, token.cookie, httponly=True, secure=scheme == "https")


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"


def _has_any(request: Request, tokens: list[_Token]) -> bool:
    return any(token.is_offered(request) or token.is_remembered(request) for token in tokens)


def _refusal(request: Request, tokens: list[_Token], setting: str) -> HTTPException:
    if not tokens:
        return HTTPException(
            403, f"This server has no token, so it refuses. Start it with {setting} set."
        )
    if not _offers(request):
        return HTTPException(
            401,
            "The token is missing. Send it as 'Authorization: Bearer TOKEN', or add ?token=TOKEN.",
            _CHALLENGE,
        )
    return HTTPException(401, f"The token is wrong. Send the server's {setting}.", _CHALLENGE)


def _is_local(request: Request) -> bool:
    """Not through a proxy, nor from a web page whose own name was pointed at this machine."""
    name = re.sub(r":\d+$", "", request.headers.get("host", "localhost")).strip("[]")
    return is_loopback(name) and not any(header in request.headers for header in _PROXY_HEADERS)


def _is_same_origin(request: Request) -> bool:
    """A browser says so itself over HTTPS and on loopback. Elsewhere it only names the origin."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    origin, host = request.headers.get("origin", ""), request.headers.get("host")
    return origin.partition("://")[2] == host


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
