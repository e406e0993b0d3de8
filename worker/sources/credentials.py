"""Finds the credentials for one host. The files are read each time, so they can be rotated."""

import base64
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import httpx2
import msgspec
import structlog

from worker.errors import PassingError
from worker.settings import PREFIX, Settings
from worker.targets import is_on_gerrit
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
_TOKEN = re.compile(
    r'(?:(?:authorization: *)?bearer +)?"?([\w.~+/-]+=*)"?', re.IGNORECASE | re.ASCII
)
_TOKEN_FILE_BYTES = 64 * 1024

THEN_RETRY = " where the fetch workers run, then: gitiles-ingest retry --all"


class _TokenDocument(msgspec.Struct):
    """As OAuth servers and `luci-auth token -json-output` write it."""

    access_token: str = ""
    token: str = ""


def headers_for(url: httpx2.URL, settings: Settings) -> dict[str, str]:
    file, token = _bearer(url, settings)
    if token := _token_in(file, url.netloc.decode()) if file else token:
        return {"Authorization": f"Bearer {token}"}
    headers = {"Authorization": _basic(url), "Cookie": _cookies(url, settings)}
    return {name: value for name, value in headers.items() if value}


def sources(url: str, settings: Settings) -> list[str]:
    """Where the credentials for this URL come from, in words that hold no secret."""
    parsed = httpx2.URL(url)
    file, token = _bearer(parsed, settings)
    if file or token:
        return [f"the bearer token in {file or PREFIX + 'HOST_TOKENS'}"]
    found = {
        f"the password in {_netrc()}": _basic(parsed),
        f"the cookie in {_cookie_file(settings)}": _cookies(parsed, settings),
    }
    return [source for source, secret in found.items() if secret]


def advice(url: httpx2.URL, settings: Settings, *, sent: bool) -> str:
    host = url.netloc.decode()
    problem = "did not accept the credentials sent" if sent else "wants credentials"
    file, token = _bearer(url, settings)
    names = {httpx2.URL(o).host for o in (*settings.host_tokens, *settings.host_token_files)}
    if is_on_gerrit(url.path):
        step = f"Gerrit takes an HTTP password, from its Settings page. Put one in {_netrc()}"
        if file or token:
            setting = "HOST_TOKEN_FILES" if file else "HOST_TOKENS"
            step += f", and take the host out of {PREFIX}{setting} (Gerrit ignores a token)"
    elif file:
        step = f"Its token may have expired. Renew {file}"
    elif not token and url.host in names:
        step = f"Its name has a token, but for another port or scheme. Set one for {_origin(url)}"
    else:
        step = f"Put valid ones in {_cookie_file(settings)}, {_netrc()} or {PREFIX}HOST_TOKENS"
    return f"{host} {problem}. {step}{THEN_RETRY}"


def _origin(url: httpx2.URL) -> str:
    port = "" if url.port else ":443" if url.scheme == "https" else ":80"
    return f"{url.scheme}://{url.netloc.decode()}{port}"


def _bearer(url: httpx2.URL, settings: Settings) -> tuple[str | None, str | None]:
    """The token file and the token that are set for this scheme, name and port."""
    return settings.host_token_files.get(_origin(url)), settings.host_tokens.get(_origin(url))


def _netrc() -> str:
    return os.environ.get("NETRC") or "~/.netrc"


def _cookie_file(settings: Settings) -> str:
    return settings.cookie_file or "~/.gitcookies"


def _token_in(name: str, host: str) -> str:
    """A file that is being renewed is missing or empty for a moment. Asking without the token
    would earn a 401, which is final, so the request waits for another attempt."""
    try:
        with Path(name).expanduser().open("rb") as file:
            text = as_text(file.read(_TOKEN_FILE_BYTES)).read().strip()
    except (OSError, RuntimeError) as error:  # the latter: this user has no home
        cause = error.strerror if isinstance(error, OSError) else "There is no home folder"
    else:
        with suppress(ValueError, RecursionError):
            document = msgspec.json.decode(text, type=_TokenDocument)
            text = document.access_token or document.token
        if token := _TOKEN.fullmatch(text):
            return token[1]
        cause = "It must hold one token and nothing else" if text else "It holds no token"
    raise PassingError(
        f"Cannot read the token file of {host}: {cause}. "
        f"Check its path in {PREFIX}HOST_TOKEN_FILES, and the program that renews it."
    )


def _read(name: str, *, expected: bool = False) -> str:
    """A file that cannot be read must not keep anyone from public hosts."""
    try:
        data = Path(name).expanduser().read_bytes()
    except RuntimeError:  # this user has no home
        return ""
    except OSError as error:
        if expected or not isinstance(error, FileNotFoundError):
            _warn_once(name, error.strerror)
        return ""
    return as_text(data).read()


@cache
def _warn_once(name: str, cause: str | None) -> None:
    log.warning("cannot read credentials", file=name, error=cause)


def _basic(url: httpx2.URL) -> str:
    names = (url.raw_host.decode(), url.netloc.decode())
    for entry in _machines(_read(_netrc())):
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


def _cookies(url: httpx2.URL, settings: Settings) -> str:
    """Not by http.cookiejar, which refuses a file without the header line that Git omits."""
    text = _read(_cookie_file(settings), expected=bool(settings.cookie_file))
    rows = (
        # Google's page shows the fields with commas, and an editor may turn tabs into spaces.
        re.split(r"[\s,]+", line.strip().removeprefix("#HttpOnly_"), maxsplit=6)
        for line in text.splitlines()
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
