"""One request to a host: its turn, credentials, redirects and time limit."""

import os
import signal
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version

import httpx2
import structlog

from worker import limits
from worker.bodies import Body
from worker.errors import (
    DeniedError,
    GarbledError,
    NotFoundError,
    PermanentError,
    ThrottledError,
    TooLargeError,
    TooSlowError,
    UnreachableError,
    UsageError,
)
from worker.gitiles import answers, credentials
from worker.ratelimit import Gate
from worker.settings import PREFIX, Settings
from worker.targets import authenticated_url

log = structlog.get_logger()

_CA_VARIABLES = ("GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
_TIMEOUT = httpx2.Timeout(None, connect=10).as_dict()
_ERROR_PAGE_BYTES = 64 * 1024


class Client:
    """Use it from a process's main thread, since the time limit is an alarm signal."""

    def __init__(self, settings: Settings, gate: Gate) -> None:
        self._settings = settings
        self._gate = gate
        self._http = httpx2.Client(verify=_trust(), limits=httpx2.Limits(keepalive_expiry=30))
        self._headers = {
            "User-Agent": f"gitiles-ingest/{version('gitiles-ingest')}",
            "Accept-Encoding": "gzip",  # with a q-value, Gitiles would not compress
        }
        self._without_prefix: set[str] = set()

    def get(self, base: str, path: str, *, limit: int, patient: bool) -> Body:
        """`base` is a repository or index, and `path` is already percent-encoded."""
        plain, prefixed = httpx2.URL(base + path), httpx2.URL(authenticated_url(base) + path)
        if base in self._without_prefix or not credentials.headers_for(prefixed, self._settings):
            return self._follow(plain, limit, patient)
        try:
            return self._follow(prefixed, limit, patient)
        except NotFoundError as error:
            if error.reason not in answers.UNKNOWN_REPOSITORY:
                raise
        # Gitiles without Gerrit, behind a proxy that checks credentials, has no /a/.
        body = self._follow(plain, limit, patient=True)
        self._without_prefix.add(base)
        return body

    def _follow(self, home: httpx2.URL, limit: int, patient: bool) -> Body:
        url = home
        for _ in range(limits.REDIRECTS + 1):
            secrets = credentials.headers_for(url, self._settings) if _same(home, url) else {}
            self._gate.enter(url.netloc.decode(), patient=patient)
            try:
                answer = self._exchange(url, secrets, limit)
            except UnreachableError as error:
                if _same(home, url):
                    raise
                advice = credentials.advice(home.netloc.decode(), sent=False)
                raise UnreachableError(
                    f"Redirected. {error} If it is a sign-in, {advice}"
                ) from None
            if isinstance(answer, Body):
                return answer
            if answer.next_request is None:
                raise self._refusal(answer, home)
            url, patient = answer.next_request.url.copy_with(userinfo=b""), True
        raise TooLargeError(
            f"{home.netloc.decode()} redirected more than {limits.REDIRECTS} times. "
            "Open the URL in a browser, and give the one that it ends at."
        )

    def _exchange(
        self, url: httpx2.URL, secrets: dict[str, str], limit: int
    ) -> Body | httpx2.Response:
        """The body of a good answer; any other answer, closed."""
        host = url.netloc.decode()
        request = httpx2.Request(
            "GET", url, headers=self._headers | secrets, extensions={"timeout": _TIMEOUT}
        )
        status: int | str = "error"
        try:
            with (
                _translated(host),
                _deadline(self._settings.request_seconds, host),
                closing(self._http.send(request, stream=True)) as response,
            ):
                status = response.status_code
                if status == 200:
                    body = answers.read_body(response, limit)
                    return response if answers.is_html(response, body) else body
                if status in (429, 503):
                    seconds = self._gate.pause(host, answers.retry_after(response))
                    raise ThrottledError(f"{host} answered {status}: paused for {seconds:.1f} s.")
                with suppress(TooLargeError, GarbledError):  # read, to keep the connection
                    answers.read_body(response, _ERROR_PAGE_BYTES)
                return response
        finally:
            log.debug("request", host=host, path=url.path, status=status)
            self._gate.count(host, status)

    def _refusal(self, response: httpx2.Response, home: httpx2.URL) -> Exception:
        host, status = home.netloc.decode(), response.status_code
        advice = credentials.advice(host, sent=bool(credentials.headers_for(home, self._settings)))
        if status in (401, 403):
            return DeniedError(f"The answer was {status}: {advice}")
        if status == 200:
            # An overloaded front end does this too, so it is worth another attempt.
            return GarbledError(
                f"The answer is an HTML page, not Gitiles data. If it is a sign-in page, {advice}"
            )
        return answers.error_for(response, host)


def _same(home: httpx2.URL, url: httpx2.URL) -> bool:
    return url.netloc == home.netloc and url.scheme in (home.scheme, "https")


def _trust() -> ssl.SSLContext:
    try:
        context = httpx2.create_ssl_context()  # reads SSL_CERT_FILE and SSL_CERT_DIR
        files = {os.environ.get(name) for name in _CA_VARIABLES}
        for file in filter(None, files - {os.environ.get("SSL_CERT_FILE")}):
            context.load_verify_locations(file)
    except OSError as error:
        names = ", ".join(("SSL_CERT_FILE", *_CA_VARIABLES))
        raise UsageError(f"Cannot load a CA file: {error}. Check {names}.") from None
    return context


@contextmanager
def _translated(host: str) -> Iterator[None]:
    try:
        yield
    except (httpx2.UnsupportedProtocol, httpx2.InvalidURL, httpx2.LocalProtocolError):
        # Their messages may quote a header.
        raise PermanentError(f"No valid request can be made to {host}. Check the URL.") from None
    except httpx2.RemoteProtocolError:
        raise GarbledError(f"The answer from {host} was cut off or malformed. Try again.") from None
    except httpx2.RequestError as error:
        advice = "Check the URL, the network and any proxy."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            advice = "For a private CA, set SSL_CERT_FILE."
        raise UnreachableError(f"Cannot reach {host}: {error}. {advice}") from None


@contextmanager
def _deadline(seconds: float, host: str) -> Iterator[None]:
    """The client's own timeouts are for each read, so a trickle would never meet them."""

    def expire(*_: object) -> None:
        raise TooSlowError(
            f"{host} did not finish its answer in {seconds:g} s. "
            f"Try again, or raise {PREFIX}REQUEST_SECONDS."
        )

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
