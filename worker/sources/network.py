"""The HTTP client: its proxies and certificates, its time limit, and our names for its errors."""

import os
import signal
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2
import socksio

from worker.errors import GarbledError, PermanentError, TooSlowError, UnreachableError, UsageError
from worker.settings import PREFIX

_CA_FILES = ("GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
_IDLE_SECONDS = 30
PROXY_ADVICE = "Check HTTPS_PROXY or HTTP_PROXY, with its user and password, and NO_PROXY."


def open_http() -> httpx2.Client:
    """Opens no connection yet, so it may be made before a fork."""
    trust = _trust(*map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR", *_CA_FILES)))
    try:
        return httpx2.Client(
            verify=trust,
            limits=httpx2.Limits(keepalive_expiry=_IDLE_SECONDS),
            # A host's own cookies are never sent back, so they must not pile up either.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        )
    except (ValueError, ImportError, httpx2.InvalidURL):
        # Their messages may quote the proxy's password.
        raise UsageError(
            "Cannot use the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY. Write it as "
            "http://host:port or socks5://host:port, and percent-encode any password."
        ) from None


def check_network_settings() -> None:
    """For a command to call before it starts the processes that will fetch."""
    open_http().close()


@cache  # by the settings that it reads, since loading certificates takes a tenth of a second
def _trust(*_: str | None) -> ssl.SSLContext:
    """SSL_CERT_FILE or SSL_CERT_DIR replaces the system's certificates; the others add to them."""
    name = "SSL_CERT_FILE"
    try:
        context = httpx2.create_ssl_context()
        loaded = {os.environ.get(name)}
        for name in _CA_FILES:
            if (file := os.environ.get(name)) and file not in loaded:
                context.load_verify_locations(file)
                loaded.add(file)
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise UsageError(f"Cannot load {name}: {cause}. Name a file in PEM format.") from None
    return context


@contextmanager
def deadline(seconds: float, host: str) -> Iterator[None]:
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


def restart_deadline(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_REAL, seconds)


@contextmanager
def translated(host: str) -> Iterator[None]:
    try:
        yield
    except (httpx2.UnsupportedProtocol, httpx2.InvalidURL, httpx2.LocalProtocolError, UnicodeError):
        # Their messages may quote a header. The last is how a socket refuses a host's name.
        raise PermanentError(f"No valid request can be made to {host}. Check the URL.") from None
    except httpx2.RemoteProtocolError:
        raise GarbledError(f"The answer from {host} was cut off or malformed. Try again.") from None
    except (httpx2.ProxyError, socksio.SOCKSError) as error:
        cause = str(error).rstrip(".")
        raise UnreachableError(f"The proxy refused {host}: {cause}. {PROXY_ADVICE}") from None
    except httpx2.RequestError as error:
        advice = "Check the URL, the network and any proxy."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            advice = "For a private CA, set SSL_CERT_FILE."
        raise UnreachableError(f"Cannot reach {host}: {error}. {advice}") from None
