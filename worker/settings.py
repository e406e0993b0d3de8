"""The GITILES_INGEST_* variables, checked once."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from worker.errors import UsageError

PREFIX = "GITILES_INGEST_"
_HOST = re.compile(r"(?:https?://)?((?:[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::\d+)?)/?")


@dataclass(frozen=True)
class Settings:
    database_url: str | None = field(repr=False)
    redis_url: str | None = field(repr=False)
    home: Path | None
    rate: float
    host_rates: Mapping[str, float]
    host_tokens: Mapping[str, str] = field(repr=False)
    api_token: str | None = field(repr=False)
    allowed_hosts: frozenset[str]
    in_flight: int
    lease_seconds: float
    request_seconds: float
    retry_seconds: float

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        def get(name: str, default: str = "") -> str:
            return environment.get(PREFIX + name, "").strip() or default

        def positive(name: str, default: str) -> float:
            return _number(name, get(name, default), zero=False)

        if get("REDIS_URL") and not get("DATABASE_URL"):
            raise UsageError(
                f"{PREFIX}REDIS_URL is set but {PREFIX}DATABASE_URL is not. "
                "Set both, or neither to use the embedded servers."
            )
        return cls(
            database_url=_url("DATABASE_URL", get("DATABASE_URL"), "postgresql", "postgres"),
            redis_url=_url("REDIS_URL", get("REDIS_URL"), "redis", "rediss", "unix"),
            home=Path(get("HOME")).expanduser().absolute() if get("HOME") else None,
            rate=_number("RATE", get("RATE", "4")),
            host_rates={
                host: _number("HOST_RATES", rate)
                for host, rate in _pairs("HOST_RATES", get("HOST_RATES")).items()
            },
            host_tokens=_pairs("HOST_TOKENS", get("HOST_TOKENS")),
            api_token=get("API_TOKEN") or None,
            allowed_hosts=frozenset(
                _host("ALLOWED_HOSTS", host) for host in _items(get("ALLOWED_HOSTS"))
            ),
            in_flight=math.ceil(positive("IN_FLIGHT", "4")),
            lease_seconds=positive("LEASE_SECONDS", "30"),
            request_seconds=positive("REQUEST_SECONDS", "300"),
            retry_seconds=positive("RETRY_SECONDS", "1"),
        )

    def rate_for(self, host: str) -> float:
        return self.host_rates.get(host, self.host_rates.get(_without_port(host), self.rate))

    def token_for(self, host: str) -> str | None:
        return self.host_tokens.get(host, self.host_tokens.get(_without_port(host)))


def _without_port(host: str) -> str:
    return re.sub(r":\d+$", "", host)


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


def _number(name: str, text: str, *, zero: bool = True) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number) or number < 0 or (number == 0 and not zero):
        least = "0 or more" if zero else "more than 0"
        raise UsageError(f"{PREFIX}{name} takes a number, {least}, such as 4 or 0.5.")
    return number


def _host(name: str, text: str) -> str:
    if not (match := _HOST.fullmatch(text.lower())):
        raise UsageError(f"{PREFIX}{name} takes host names such as git.example.com, with no path.")
    return match[1]


def _pairs(name: str, text: str) -> dict[str, str]:
    pairs = {}
    for place, item in enumerate(_items(text), 1):
        host, _, value = (part.strip() for part in item.partition("="))
        if not re.fullmatch(r"[!-~]+", value):
            raise UsageError(f"Item {place} of {PREFIX}{name} must have the form host=value.")
        pairs[_host(name, host)] = value
    return pairs
