"""Finds the credentials for one host. The files are read each time, so they can be rotated."""

import base64
import netrc
import os
import re
import time
from pathlib import Path

import httpx2

from worker.errors import DeniedError
from worker.settings import PREFIX, Settings

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def headers_for(url: httpx2.URL, settings: Settings) -> dict[str, str]:
    if token := settings.token_for(url.netloc.decode()):
        return {"Authorization": f"Bearer {token}"}
    headers = {"Authorization": _basic(url.host), "Cookie": _cookies(url)}
    return {name: value for name, value in headers.items() if value}


def advice(host: str, *, sent: bool) -> str:
    problem = "did not accept the credentials sent" if sent else "wants credentials"
    return (
        f"{host} {problem}. Put valid ones in ~/.gitcookies, ~/.netrc or {PREFIX}HOST_TOKENS "
        "where the fetch workers run, then: gitiles-ingest retry --all"
    )


def _basic(host: str) -> str:
    path = Path(os.environ.get("NETRC") or Path.home() / ".netrc")
    try:
        machines = netrc.netrc(path).hosts
    except FileNotFoundError:
        return ""
    except (OSError, UnicodeError, netrc.NetrcParseError):
        # The parser's own message quotes the file.
        raise DeniedError(
            f"Cannot read {path}. Each entry must be: machine HOST login NAME password SECRET"
        ) from None
    # A `default` entry is passed over: it would go to any host that someone names.
    for machine, (login, _, password) in machines.items():
        if machine.lower() == host and machine != "default":
            return "Basic " + base64.b64encode(f"{login}:{password}".encode()).decode()
    return ""


def _cookies(url: httpx2.URL) -> str:
    """Not by http.cookiejar, which refuses a file without the header line that Git omits."""
    path = Path.home() / ".gitcookies"
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise DeniedError(f"Cannot read {path}: {error.strerror}. Check its owner.") from None
    cookies = {}
    for line in lines:
        fields = line.strip().removeprefix("#HttpOnly_").split()
        if len(fields) == 7 and _applies(url, *fields[:5]):
            cookies[fields[5]] = fields[6]
    pairs = (f"{name}={value}" for name, value in cookies.items())
    return "; ".join(pair for pair in pairs if re.fullmatch(r"[!-~]+", pair))


def _applies(url: httpx2.URL, domain: str, wide: str, path: str, secure: str, expiry: str) -> bool:
    name = domain.lower().lstrip(".")
    subdomains = wide.upper() == "TRUE" or domain.startswith(".")
    return (
        (url.host == name or (subdomains and url.host.endswith(f".{name}")))
        and url.path.startswith(path)
        and (secure.upper() != "TRUE" or url.scheme == "https" or url.host in _LOOPBACK)
        and not (expiry.isdecimal() and 0 < float(expiry) < time.time())
    )
