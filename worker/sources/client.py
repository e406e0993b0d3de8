"""One request to a host: its turn, credentials, redirects and time limit."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field
from importlib.metadata import version

import httpx2
import structlog

from worker import limits
from worker.errors import (
    DeniedError,
    GarbledError,
    HostBusyError,
    IngestError,
    NotFoundError,
    PassingError,
    PermanentError,
    RedirectLoopError,
    TargetError,
    ThrottledError,
    TooLargeError,
    UnavailableError,
)
from worker.formats.answers import Body
from worker.settings import Settings
from worker.sources import answers, credentials, network
from worker.sources.network import open_http
from worker.sources.ratelimit import RateLimiter
from worker.targets import authenticated_url, following

log = structlog.get_logger()

_TIMEOUT = httpx2.Timeout(None, connect=limits.CONNECT_SECONDS).as_dict()
_ERROR_PAGE_BYTES = 64 * 1024
_HEADWAY_BYTES = 64 * 1024


@dataclass
class Call:
    """What is sent to a URL, and how an answer of 200 is read."""

    limit: int = limits.BODY_BYTES
    read: Callable[[httpx2.Response], Body] | None = None  # by default whole, within the limit
    headers: Mapping[str, str] = field(default_factory=dict)
    content: bytes | None = None  # makes it a POST, which follows no redirect
    within_rules_of: str | None = None  # redirects may lead only where this repository's pins may


class Client:
    """Use it from a process's main thread, since the time limit is an alarm signal."""

    def __init__(self, settings: Settings, limiter: RateLimiter) -> None:
        self.settings = settings
        self.limiter = limiter
        self.before_request: Callable[[], None] = lambda: None  # once its turn has come
        self.around_request: Callable[[], AbstractContextManager[None]] = nullcontext
        self._http = open_http()
        self.agent = f"gitiles-ingest/{version('gitiles-ingest')}"
        self._headers = {
            "User-Agent": self.agent,
            "Accept-Encoding": "gzip",  # with a q-value, Gitiles would not compress
        }
        self._without_prefix: set[str] = set()
        self._known_to_have_prefix: set[str] = set()

    def close(self) -> None:
        self._http.close()

    def get(self, base: str, path: str, *, limit: int, wait: bool) -> Body:
        """`base` is a repository or index, and `path` is already percent-encoded."""
        plain, prefixed = httpx2.URL(base + path), httpx2.URL(authenticated_url(base) + path)
        call = Call(limit)
        if base in self._without_prefix or not self._secrets(prefixed):
            return self._follow(plain, call, wait)
        try:
            return self._with_prefix(base, prefixed, call, wait)
        except NotFoundError as error:
            if error.reason in answers.KNOWN_REPOSITORY or base in self._known_to_have_prefix:
                raise
        # Gitiles without Gerrit, behind a proxy that checks credentials, has no /a/.
        body = self._follow(plain, call, wait=True)
        # That 404 may have been a passing one, and an anonymous answer may lack hidden refs.
        with suppress(NotFoundError):
            return self._with_prefix(base, prefixed, call, wait=True)
        self._without_prefix.add(base)
        return body

    def send(self, url: str, call: Call, *, wait: bool) -> Body:
        return self._follow(httpx2.URL(url), call, wait)

    def stream(self, response: httpx2.Response) -> Iterator[bytes]:
        """For a `read` that may take hours: the time limit starts afresh while data comes."""
        received = 0
        for chunk in response.iter_bytes():
            yield chunk
            if (received := received + len(chunk)) >= _HEADWAY_BYTES:
                received = 0
                network.restart_deadline(self.settings.request_seconds)

    def has_secrets(self, url: str) -> bool:
        return bool(self._secrets(httpx2.URL(url)))

    def _with_prefix(self, base: str, url: httpx2.URL, call: Call, wait: bool) -> Body:
        body = self._follow(url, call, wait)
        self._known_to_have_prefix.add(base)
        return body

    def _follow(self, home: httpx2.URL, call: Call, wait: bool) -> Body:
        url = home
        for _ in range(limits.REDIRECTS + 1):
            if _same(home, url):
                answer = self._ask(url, self._secrets(url), call, wait)
            else:
                self._require_allowed(home, url, call)
                answer = self._ask_elsewhere(home, url, call)
            if isinstance(answer, Body):
                return answer
            url, wait = answer, True
        raise RedirectLoopError(
            f"{_host(home)} redirected more than {limits.REDIRECTS} times. "
            "Open the URL in a browser, and give the one that it ends at."
        )

    def _require_allowed(self, home: httpx2.URL, url: httpx2.URL, call: Call) -> None:
        if call.within_rules_of is None:
            return
        origin = f"{url.scheme}://{_host(url)}"
        with suppress(TargetError):
            allowed = following.followed(f"{origin}/r", call.within_rules_of, self.settings, ())
            if allowed.startswith(f"{origin}/"):
                return
        raise DeniedError(
            f"{_host(home)} redirected to {origin}, which is not an allowed host. If the "
            "repository has moved there, give its new URL. If that is a sign-in, "
            + credentials.advice(home, self.settings, sent=bool(self._secrets(home)))
        )

    def _ask_elsewhere(self, home: httpx2.URL, url: httpx2.URL, call: Call) -> Body | httpx2.URL:
        redirected = f"{_host(home)} redirected to {url.scheme}://{_host(url)}"
        try:
            return self._ask(url, {}, call, wait=True)
        except HostBusyError as error:
            # Of this type, or the job would come straight back to ask its own host again.
            raise ThrottledError(f"{redirected}. {error}") from None
        except (PassingError, PermanentError) as error:
            advice = credentials.advice(home, self.settings, sent=bool(self._secrets(home)))
            cause = str(error).partition(". ")[0].rstrip(".")
            if isinstance(error, DeniedError):
                cause = "It wants credentials, which never follow a redirect"
            error.args = (
                f"{redirected}. {cause}. If the repository has moved there, give its new URL. "
                f"If that is a sign-in, {advice}",
            )
            raise

    def _ask(
        self, url: httpx2.URL, secrets: dict[str, str], call: Call, wait: bool
    ) -> Body | httpx2.URL:
        """The body, or where a redirect leads."""
        with self.around_request():
            self.limiter.enter(_host(url), wait=wait)
            self.before_request()
            answer = self._exchange(url, secrets, call)
        if isinstance(answer, Body):
            return answer
        if answer.next_request is None or call.content is not None:
            raise _refusal(
                answer, _host(url), credentials.advice(url, self.settings, sent=bool(secrets))
            )
        return answer.next_request.url.copy_with(userinfo=b"")

    def _exchange(
        self, url: httpx2.URL, secrets: dict[str, str], call: Call
    ) -> Body | httpx2.Response:
        """The body of a good answer; any other answer, closed."""
        host = _host(url)
        request = httpx2.Request(
            "GET" if call.content is None else "POST",
            url,
            headers={**self._headers, **call.headers, **secrets},
            content=call.content,
            extensions={"timeout": _TIMEOUT},
        )
        status: int | str = "error"
        try:
            with (
                network.translated(host),
                network.deadline(self.settings.request_seconds, host),
                closing(self._http.send(request, stream=True)) as response,
            ):
                status = response.status_code
                if status == 200:
                    body = (
                        call.read(response)
                        if call.read
                        else answers.read_body(response, call.limit)
                    )
                    return response if answers.is_html(response, body) else body
                if status in (429, 503):
                    seconds = self.limiter.pause(host, answers.retry_after(response))
                    throttled = ThrottledError if status == 429 else UnavailableError
                    raise throttled(
                        f"{host} answered {status}, and is left alone for a while.", seconds
                    )
                # Read only to keep the connection, so the status stands whatever comes of it.
                with suppress(TooLargeError, GarbledError, httpx2.RequestError):
                    answers.read_body(response, _ERROR_PAGE_BYTES)
                return response
        finally:
            log.debug("request", host=host, path=url.path, status=status)
            self.limiter.count(host, status)

    def _secrets(self, url: httpx2.URL) -> dict[str, str]:
        return credentials.headers_for(url, self.settings)


def _refusal(response: httpx2.Response, host: str, advice: str) -> IngestError:
    status = response.status_code
    if status in (401, 403):
        return DeniedError(f"The answer was {status}: {advice}")
    if status == 407:
        return PermanentError(f"The proxy refused {host} with 407. {network.PROXY_ADVICE}")
    if status == 200:
        # An overloaded front end does this too, so it is worth another attempt.
        return GarbledError(
            f"The answer is an HTML page, not data. If it is a sign-in page, {advice}"
        )
    return answers.error_for(response, host)


def _host(url: httpx2.URL) -> str:
    return url.netloc.decode()


def _same(home: httpx2.URL, url: httpx2.URL) -> bool:
    return url.netloc == home.netloc and url.scheme in (home.scheme, "https")
