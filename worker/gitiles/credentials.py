"""Finds the credentials for one host. The files are read each time, so they can be rotated."""

import base64
import os
import re
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import httpx2
import structlog

from worker.settings import PREFIX, Settings
from worker.text import as_text

log = structlog.get_logger()

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_MACRO = re.compile(r"^[ \t]*macdef\b.*(?:\n.*\S.*)*", re.MULTILINE)
# A comment; or a keyword and its value, which may be quoted or start with #; or any other word.
_NETRC_WORDS = re.compile(
    r"""\#.* | (machine|login|user|password|account) \s+ (?: "((?:\\.|[^"\\\n])*)" | (\S+) )
        | (\S+)""",
    re.VERBOSE | re.IGNORECASE,
)


def headers_for(url: httpx2.URL, settings: Settings) -> dict[str, str]:
    if token := settings.token_for(url.netloc.decode()):
        return {"Authorization": f"Bearer {token}"}
    headers = {"Authorization": _basic(url), "Cookie": _cookies(url)}
    return {name: value for name, value in headers.items() if value}


def advice(host: str, *, sent: bool) -> str:
    problem = "did not accept the credentials sent" if sent else "wants credentials"
    return (
        f"{host} {problem}. Put valid ones in ~/.gitcookies, ~/.netrc or {PREFIX}HOST_TOKENS "
        "where the fetch workers run, then: gitiles-ingest retry --all"
    )


def _read(name: str) -> str:
    """A file that cannot be read must not keep anyone from public hosts."""
    try:
        data = Path(name).expanduser().read_bytes()
    except (FileNotFoundError, RuntimeError):  # the latter: this user has no home
        return ""
    except OSError as error:
        _warn_once(name, error.strerror)
        return ""
    return as_text(data).read()


@cache
def _warn_once(name: str, cause: str | None) -> None:
    log.warning("cannot read credentials", file=name, error=cause)


def _basic(url: httpx2.URL) -> str:
    names = (url.raw_host.decode(), url.netloc.decode())
    for entry in _machines(_read(os.environ.get("NETRC") or "~/.netrc")):
        if entry.get("machine", "").lower() in names and "password" in entry:
            pair = f"{entry.get('login') or entry.get('user', '')}:{entry['password']}"
            return "Basic " + base64.b64encode(pair.encode()).decode()
    return ""


def _machines(text: str) -> Iterator[dict[str, str]]:
    """Not by the netrc module, which refuses comments and words that Git accepts."""
    entry: dict[str, str] = {}
    for keyword, quoted, bare, other in _NETRC_WORDS.findall(_MACRO.sub("", text)):
        # `default` names no machine, so it is never used: it would go to any host at all.
        if keyword.lower() == "machine" or other.lower() == "default":
            yield entry
            entry = {}
        if keyword:
            entry[keyword.lower()] = bare or re.sub(r"\\(.)", r"\1", quoted)
    yield entry


def _cookies(url: httpx2.URL) -> str:
    """Not by http.cookiejar, which refuses a file without the header line that Git omits."""
    rows = (
        # Google's page shows the fields with commas, and an editor may turn tabs into spaces.
        re.split(r"[\s,]+", line.strip().removeprefix("#HttpOnly_"), maxsplit=6)
        for line in _read("~/.gitcookies").splitlines()
    )
    found = [row for row in rows if len(row) == 7 and _applies(url, *row[:5])]
    # The narrowest domain wins, and then the last line, since new ones are appended.
    cookies = {row[5]: row[6] for row in sorted(found, key=lambda row: len(row[0].lstrip(".")))}
    pairs = (f"{name}={value}" for name, value in cookies.items())
    return "; ".join(pair for pair in pairs if re.fullmatch(r"[!-~]+", pair))


def _applies(url: httpx2.URL, domain: str, wide: str, path: str, secure: str, expiry: str) -> bool:
    host, name = url.raw_host.decode(), domain.lower().lstrip(".")
    subdomains = wide.upper() == "TRUE" or domain.startswith(".")
    return (
        (host == name or (subdomains and host.endswith(f".{name}")))
        and url.path.startswith(path)
        and (secure.upper() != "TRUE" or url.scheme == "https" or host in _LOOPBACK)
        and not (expiry.isdecimal() and 0 < float(expiry) < time.time())
    )
