"""The GITILES_INGEST_* variables, checked once."""

import difflib
import math
import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import platformdirs

from worker import limits
from worker.errors import UsageError

PREFIX = "GITILES_INGEST_"
_HOST = re.compile(r"(?:https?://)?((?:[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::\d+)?)/?")
# Each with its default and its meaning. scripts/reference.py makes the manual's list of them.
VARIABLES = {
    "DATABASE_URL": ("", "Postgres 15 or later, written as for `psql`."),
    "REDIS_URL": ("", "Redis 7 or later, or Valkey. It needs a database URL beside it."),
    "HOME": ("", "Where embedded data and clones are kept, in place of the user's data folder."),
    "CACHE_GB": ("20", "The most disk that a machine gives to what it fetched by Git's protocol."),
    "CONDA_MIRROR": ("", "A mirror of conda-forge, for the embedded servers and Git."),
    "RATE": ("4", "Requests a second to one host, across all workers; `0` is no limit."),
    "HOST_RATES": ("", "Other rates for single hosts: `a.example.com=10,b.example.com=0.5`."),
    "IN_FLIGHT": ("4", "Requests to one host at the same time, across all workers."),
    "PAGE_SIZE": ("1000", "Commits with files in a request, up to 10,000; a listing is ten times."),
    "REQUEST_SECONDS": ("300", "The time limit of a request, from connecting to its last byte."),
    "HOST_TOKENS": ("", "Bearer tokens: `a.example.com=TOKEN`."),
    "HOST_TOKEN_FILES": ("", "Files of tokens that are renewed: `a.example.com=/run/a.token`."),
    "COOKIE_FILE": ("", "A cookie file, in place of `~/.gitcookies`."),
    "ALLOWED_HOSTS": ("", "Hosts that pins and HTTP requests may name, besides the watched ones."),
    "MIRRORS": ("", "Prefixes to rewrite in the URLs of dependencies: `FROM=TO,FROM=TO`."),
    "PIN_RULES": ("", "A TOML file of your own pin rules."),
    "API_TOKEN": ("", "The secret that opens all of the HTTP server."),
    "READ_TOKEN": ("", "Another secret, which opens the pages and `/api` and queues nothing."),
    "READ_SECONDS": ("10", "The time limit of each query behind a page or `/api`."),
    "LEASE_SECONDS": ("30", "How long a dead or frozen worker keeps its jobs."),
    "STEP_SECONDS": ("300", "The time limit of one step of a job, less its waits for a host."),
    "RETRY_SECONDS": ("1", "The delay before the first retry. Later waits scale with it."),
    "LOG_LEVEL": ("", "`debug`, which shows each request; `info`, `warning` or `error`."),
    "COMMAND": ("", "The name by which hints call the program; `./run` sets it."),
}
_REDIS_TLS_OPTIONS = (
    "ssl_ca_certs",
    "ssl_certfile",
    "ssl_keyfile",
    "ssl_cert_reqs",
    "ssl_check_hostname",
)
# The forms of a value in a list by host. A full path cannot be a token in the wrong setting.
_WORD, _PATH = ("value", r"[!-~]+"), ("/full/path", r"~?/.+")
_LEAST, _MOST = 0.0001, 1_000_000  # beyond these, timers and intervals overflow


class RulesFile(NamedTuple):
    path: str
    content: bytes


@dataclass(frozen=True)
class Settings:
    database_url: str | None = field(repr=False)
    redis_url: str | None = field(repr=False)
    home: Path | None
    rate: float
    host_rates: Mapping[str, float]
    host_tokens: Mapping[str, str] = field(repr=False)  # by scheme://name:port, as are the files
    host_token_files: Mapping[str, str] = field(repr=False)
    cookie_file: str | None = field(repr=False)
    api_token: str | None = field(repr=False)
    read_token: str | None = field(repr=False)
    read_seconds: float
    allowed_hosts: frozenset[str]
    mirrors: Mapping[str, str]
    pin_rules: RulesFile | None = field(repr=False)
    in_flight: int
    page_size: int
    lease_seconds: float
    request_seconds: float
    retry_seconds: float
    step_seconds: float
    cache_gb: float

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        def get(name: str) -> str:
            return environment.get(PREFIX + name, "").strip() or VARIABLES[name][0]

        def positive(name: str) -> float:
            return _positive(name, get(name))

        _refuse_misspellings(environment)
        if get("REDIS_URL") and not get("DATABASE_URL"):
            raise UsageError(
                f"{PREFIX}REDIS_URL is set but {PREFIX}DATABASE_URL is not. "
                "Set both, or neither to use the embedded servers."
            )
        if get("READ_TOKEN") and get("READ_TOKEN") == get("API_TOKEN"):
            raise UsageError(
                f"{PREFIX}READ_TOKEN equals {PREFIX}API_TOKEN, so it could queue work. Change one."
            )
        return cls(
            database_url=_url("DATABASE_URL", get("DATABASE_URL"), "postgresql", "postgres"),
            redis_url=_redis_url(get("REDIS_URL")),
            home=_home(get("HOME")),
            rate=_rate("RATE", get("RATE")),
            host_rates={
                _host("HOST_RATES", host): _rate("HOST_RATES", rate)
                for host, rate in _pairs("HOST_RATES", get("HOST_RATES")).items()
            },
            host_tokens=_by_origin("HOST_TOKENS", get("HOST_TOKENS")),
            host_token_files=_by_origin("HOST_TOKEN_FILES", get("HOST_TOKEN_FILES"), _PATH),
            cookie_file=get("COOKIE_FILE") or None,
            api_token=get("API_TOKEN") or None,
            read_token=get("READ_TOKEN") or None,
            read_seconds=positive("READ_SECONDS"),
            allowed_hosts=frozenset(
                _host("ALLOWED_HOSTS", host) for host in _items(get("ALLOWED_HOSTS"))
            ),
            mirrors=_mirrors(get("MIRRORS")),
            pin_rules=_rules_file(get("PIN_RULES")),
            in_flight=math.ceil(positive("IN_FLIGHT")),
            page_size=math.ceil(positive("PAGE_SIZE")),
            lease_seconds=positive("LEASE_SECONDS"),
            request_seconds=positive("REQUEST_SECONDS"),
            retry_seconds=positive("RETRY_SECONDS"),
            step_seconds=positive("STEP_SECONDS"),
            cache_gb=positive("CACHE_GB"),
        )

    @property
    def data_folder(self) -> Path:
        return self.home or platformdirs.user_data_path("gitiles-ingest").absolute()

    @property
    def machine(self) -> str:
        """The same for all the processes that share a cache."""
        return f"{socket.gethostname()}:{self.data_folder}"

    def rate_for(self, host: str) -> float:
        """A name with no port stands for all its ports. A URL's host shows no default port."""
        name = re.sub(r":\d+$", "", host)
        spellings = (host, name) if name != host else (host, f"{host}:443", f"{host}:80")
        return next((self.host_rates[s] for s in spellings if s in self.host_rates), self.rate)


def _refuse_misspellings(environment: Mapping[str, str]) -> None:
    """Only near misses: Kubernetes sets names with this prefix for a service of this name."""
    for variable in environment:
        name = variable.removeprefix(PREFIX)
        if name == variable or name in VARIABLES:
            continue
        for meant in difflib.get_close_matches(name, VARIABLES, n=1, cutoff=0.85):
            raise UsageError(f"{variable} is not a setting. Did you mean {PREFIX}{meant}?")


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


# No message below repeats a value, since any of them may be a misplaced secret.


def _url(name: str, text: str, *schemes: str) -> str | None:
    if not text:
        return None
    if not text.startswith(tuple(f"{scheme}://" for scheme in schemes)):
        raise UsageError(f"{PREFIX}{name} must be a URL that starts with {schemes[0]}://.")
    try:
        parts = urlsplit(text)
        if "@" in parts.path + parts.fragment or parts.netloc.count("@") > 1:
            raise ValueError
        if name == "REDIS_URL":
            _ = parts.port
    except ValueError:
        raise UsageError(
            f"{PREFIX}{name} is not a valid URL. Check its port, "
            "and percent-encode any of @ / ? # [ ] in its password."
        ) from None
    return text


def _redis_url(text: str) -> str | None:
    """In the one form that redis-py and kombu both take, and take to mean the same."""
    if not _url("REDIS_URL", text, "redis", "rediss", "unix"):
        return None
    parts = urlsplit(text)
    options, is_socket = dict(parse_qsl(parts.query)), parts.scheme == "unix"
    user = parts.username or quote(options.get("username", ""), safe="")
    password = parts.password or quote(options.get("password", ""), safe="")
    number = options.get("db") or ("" if is_socket else parts.path.strip("/")) or "0"
    kept = {k: v for k, v in options.items() if k not in ("username", "password", "db")}
    if not re.fullmatch(r"[0-9]{1,9}", number):
        raise UsageError(f"{PREFIX}REDIS_URL must name its database by number: redis://host/0.")
    if not set(kept).issubset(_REDIS_TLS_OPTIONS if parts.scheme == "rediss" else ()):
        raise UsageError(
            f"{PREFIX}REDIS_URL has an option that is not supported. Use only db, username, "
            f"password and, with rediss://, {', '.join(_REDIS_TLS_OPTIONS)}."
        )
    if is_socket and number != "0":
        kept["db"] = number
    login = f"{user}:{password}@" if user or password else ""
    place = parts.netloc.rpartition("@")[2] + (parts.path if is_socket else f"/{number}")
    url = f"{parts.scheme}://{login}{place}?{urlencode(kept)}".removesuffix("?")
    return url.replace(";", "%3B")  # which kombu takes to start a second URL


def _home(text: str) -> Path | None:
    try:
        return Path(text).expanduser().absolute() if text else None
    except RuntimeError:
        raise UsageError(f"{PREFIX}HOME starts with an unknown ~user. Give a full path.") from None


def _rules_file(path: str) -> RulesFile | None:
    if not path:
        return None
    try:
        with Path(path).expanduser().open("rb") as file:
            content = file.read(limits.MIB + 1)
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or "No such user"
        raise UsageError(
            f"{PREFIX}PIN_RULES must name a TOML file that can be read: {cause}."
        ) from None
    if len(content) > limits.MIB:
        raise UsageError(f"{PREFIX}PIN_RULES names a file of over 1 MiB. Check that it is the one.")
    return RulesFile(path, content)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _rate(name: str, text: str) -> float:
    rate = _number(text)
    if not (rate == 0 or _LEAST <= rate < math.inf):
        raise UsageError(
            f"{PREFIX}{name} takes requests a second, such as 4 or 0.5 "
            f"(at least {_LEAST}), or 0 for no limit."
        )
    return rate


def _positive(name: str, text: str) -> float:
    if not _LEAST <= (number := _number(text)) <= _MOST:
        raise UsageError(f"{PREFIX}{name} takes a plain number, from {_LEAST} to {_MOST}.")
    return number


def _host(name: str, text: str) -> str:
    if not (match := _HOST.fullmatch(text.lower())):
        raise UsageError(f"{PREFIX}{name} takes host names such as git.example.com, with no path.")
    return match[1]


def _pairs(name: str, text: str, form: tuple[str, str] = _WORD) -> dict[str, str]:
    pairs, (shown, pattern) = {}, form
    for place, item in enumerate(_items(text), 1):
        host, _, value = (part.strip() for part in item.partition("="))
        if not re.fullmatch(pattern, value):
            raise UsageError(f"Item {place} of {PREFIX}{name} must have the form host={shown}.")
        pairs[host.lower()] = value
    return pairs


def _by_origin(name: str, text: str, form: tuple[str, str] = _WORD) -> dict[str, str]:
    """Where each secret may go: to one port, which is HTTPS's unless the setting says otherwise."""
    found: dict[str, str] = {}
    for given, value in _pairs(name, text, form).items():
        host, scheme = _host(name, given), given.rpartition("://")[0]
        if not re.search(r":\d+$", host):
            host += ":80" if scheme == "http" else ":443"
        usual = ["https"] if host.endswith(":443") else ["http", "https"]
        found |= {f"{each}://{host}": value for each in ([scheme] if scheme else usual)}
    return found


def _mirrors(text: str) -> dict[str, str]:
    mirrors = {}
    for place, item in enumerate(_items(text), 1):
        start, _, mirror = (part.strip() for part in item.partition("="))
        if not start or not re.fullmatch(r"https?://[\w.:\[\]-]+(/[^\s@?#]*)?", mirror):
            raise UsageError(
                f"Item {place} of {PREFIX}MIRRORS must have the form FROM=TO, with no credentials: "
                "https://github.com/=https://git.example.com/github/."
            )
        mirrors[start] = mirror
    return mirrors


def foreign_celery_variables() -> list[str]:
    """They outrank an app's own configuration, its broker's address included."""
    return [name for name in os.environ if name.startswith("CELERY_") or name == "REMAP_SIGTERM"]
