"""The HTTP client, with the proxies and certificates that the usual variables name."""

import os
import ssl
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from worker.errors import UsageError

_CA_FILES = ("GIT_SSL_CAINFO", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE")
_IDLE_SECONDS = 30


def open_http() -> httpx2.Client:
    """Opens no connection yet, so it may be made before a fork."""
    trust = _trust()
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


def _trust() -> ssl.SSLContext:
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
