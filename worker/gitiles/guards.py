"""What surrounds one exchange with a host: its time limit, and our names for its errors."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
import socksio

from worker.errors import GarbledError, PermanentError, TooSlowError, UnreachableError
from worker.settings import PREFIX

PROXY_ADVICE = "Check HTTPS_PROXY or HTTP_PROXY, with its user and password, and NO_PROXY."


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
