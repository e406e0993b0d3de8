"""Who may read, and who may queue work."""

import hashlib
import hmac
import ipaddress
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from worker.control import events
from worker.db.connection import Transaction
from worker.settings import PREFIX, Settings
from worker.targets import host_of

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


@dataclass(frozen=True)
class Permit:
    """The hosts from which a request may have things fetched."""

    may_queue: bool
    allowed_hosts: frozenset[str] | None  # besides the watched ones; None stands for every host

    def may_fetch(self, tx: Transaction, *urls: str) -> bool:
        return self.may_queue and not self._refused(tx, urls)

    def require(self, tx: Transaction, *urls: str) -> None:
        if not self.may_queue:
            raise HTTPException(403, f"Only {PREFIX}API_TOKEN can queue anything. Send it.")
        if refused := self._refused(tx, urls):
            raise HTTPException(
                403,
                f"{min(refused)} is neither watched nor allowed, so nothing was queued. "
                f"Watch a repository there, or add the host to {PREFIX}ALLOWED_HOSTS.",
            )

    def _refused(self, tx: Transaction, urls: tuple[str, ...]) -> set[str]:
        if self.allowed_hosts is None:
            return set()
        known = [watch.url for watch in events.on_host(tx, None)]
        known += [f"{kind}://{host}" for kind in ("http", "https") for host in self.allowed_hosts]
        return set(map(_origin, set(urls))) - set(map(_origin, known))


class Access:
    """`run_token` is the one that `up` makes for its own user, where no token is set."""

    def __init__(self, settings: Settings, *, on_loopback: bool, run_token: str | None) -> None:
        self._api = [_Token(token) for token in (settings.api_token, run_token) if token]
        self._read = [_Token(settings.read_token)] if settings.read_token else []
        self._is_set = bool(settings.api_token or settings.read_token)
        self._allowed_hosts = None if run_token else settings.allowed_hosts
        self._on_loopback = on_loopback

    def require_reader(self, request: Request) -> None:
        # A proxy's request can look just like a local one, so a token that is set always counts.
        is_open = not self._is_set and self._on_loopback and _is_local(request)
        if not (is_open or _has_any(request, tokens := self._api + self._read)):
            raise self._refusal(request, tokens, f"{PREFIX}READ_TOKEN or {PREFIX}API_TOKEN")

    def may_see_names(self, request: Request) -> bool:
        """Whether the metrics name repositories and hosts."""
        return not self._is_set or _has_any(request, self._api + self._read)

    def permit(self, request: Request) -> Permit:
        """What a page may offer its viewer. To queue work, use one of the two below."""
        return Permit(_has_any(request, self._api), self._allowed_hosts)

    def require_api_token(self, request: Request) -> Permit:
        """In the request itself. A cookie does not serve, so no other site can borrow it."""
        if any(token.is_offered(request) for token in self._api):
            return self.permit(request)
        if _has_any(request, self._read):
            raise HTTPException(
                403, f"The read token cannot queue anything. Send the server's {PREFIX}API_TOKEN."
            )
        raise self._refusal(request, self._api, f"{PREFIX}API_TOKEN")

    def require_own_form(self, request: Request) -> Permit:
        if not (permit := self.permit(request)).may_queue:
            self.require_api_token(request)
        if not _is_same_origin(request):
            raise HTTPException(
                403, "This route takes only the pages' own forms. Programs use POST /enqueue."
            )
        return permit

    def remember(self, request: Request, response: Response) -> None:
        """So that links between the pages, and addresses that people share, hold no token."""
        for token in self._read + self._api:
            if token.is_offered(request):
                scheme = request.headers.get("x-forwarded-proto", request.scope["scheme"])
                response.set_cookie(_COOKIE, token.cookie, httponly=True, secure=scheme == "https")

    def _refusal(self, request: Request, tokens: list[_Token], setting: str) -> HTTPException:
        if not (tokens and self._is_set):
            step = "Open the link that `up` printed, or start" if tokens else "Start"
            return HTTPException(
                403, f"This server has no token set, so it refuses. {step} it with {setting} set."
            )
        cause = (
            f"The token is wrong. Send the server's {setting}."
            if _offers(request)
            else "The token is missing. Send it as 'Authorization: Bearer TOKEN', or add "
            "?token=TOKEN."
        )
        return HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"


def _has_any(request: Request, tokens: list[_Token]) -> bool:
    return any(token.is_offered(request) or token.is_remembered(request) for token in tokens)


def _origin(url: str) -> str:
    """With the scheme, since http:// on a watched https:// host is another port."""
    return f"{urlsplit(url).scheme}://{host_of(url)}"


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
