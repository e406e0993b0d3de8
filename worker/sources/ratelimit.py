"""One rate limit and one pause for each host, shared by all workers through Redis."""

import math
import random
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from worker.errors import HostBusyError, ServiceError
from worker.settings import PREFIX, Settings

SHORT_WAIT = 0.3  # how long a worker will sleep for a turn, rather than take other work
LONGEST_PAUSE = 24 * 3600
_BURST_SECONDS = 0.5
_KEY = "gitiles-ingest:"
_REQUESTS = _KEY + "requests"

_TAKE_TURN = Path(__file__).with_name("take_turn.lua").read_text("ascii")
_PAUSE = Path(__file__).with_name("pause.lua").read_text("ascii")


def connect(settings: Settings) -> redis.Redis:
    """Opens no connection yet. Fails fast, since every caller has its own way of waiting."""
    assert settings.redis_url is not None
    return redis.Redis.from_url(
        settings.redis_url,
        socket_timeout=3,
        socket_connect_timeout=1,
        retry=Retry(NoBackoff(), 1),
    )


def require_redis(client: redis.Redis) -> None:
    try:
        client.ping()
    except redis.RedisError as error:
        cause = str(error).rstrip(".")
        raise ServiceError(
            f"Cannot use Redis: {cause}. Check that it runs, and {PREFIX}REDIS_URL."
        ) from None


def request_counts(client: redis.Redis) -> Counter[tuple[str, str]]:
    """By host and status, since Redis last started empty."""
    counts: Counter[tuple[str, str]] = Counter()
    for key, number in client.hgetall(_REQUESTS).items():
        host, status = (key.decode() if isinstance(key, bytes) else key).rsplit(" ", 1)
        counts[host, status] = int(number)
    return counts


class RateLimiter:
    """While Redis is down it raises redis.RedisError, so no request is sent."""

    def __init__(self, client: redis.Redis, settings: Settings) -> None:
        self._redis = client
        self._settings = settings
        self._take_turn = client.register_script(_TAKE_TURN)
        self._pause = client.register_script(_PAUSE)
        self._seen_pauses: dict[str, float] = {}  # their ends, in case Redis loses them

    def wait_for(self, host: str) -> float:
        """Seconds until the host may be asked."""
        return self._turn(host, longest=-1)[0]

    def enter(self, host: str, *, wait: bool) -> None:
        """Sleeps until this request's turn. Without `wait`, it raises unless that is very near."""
        seconds, outcome = self._turn(host, LONGEST_PAUSE if wait else SHORT_WAIT)
        if outcome == "taken" and seconds:
            time.sleep(seconds)
            if self._turn(host, longest=-1)[1] == "paused":  # one began meanwhile
                outcome = "paused"
        if outcome != "taken":
            raise HostBusyError(f"{host} may not be asked yet.")

    def pause(self, host: str, seconds: float | None) -> float:
        """For the host's Retry-After, or else with a jittered backoff. Returns for how long."""
        asked = min(seconds, LONGEST_PAUSE) if seconds else -1
        unit, jitter = self._settings.retry_seconds, random.uniform(0.5, 1)
        try:
            length = int(self._pause(_keys(host)[1:], [asked, unit, jitter])) / 1000
        except redis.RedisError:
            length = asked if seconds else 2 * unit * jitter  # shared once Redis is back
        self._seen_pauses[host] = time.monotonic() + length
        return length

    def count(self, host: str, status: int | str) -> None:
        """A lost count must not cost an answer, which would then be asked for again."""
        with suppress(redis.RedisError), self._redis.pipeline(transaction=False) as pipeline:
            pipeline.hincrby(_REQUESTS, f"{host} {status}")
            if status == 200:
                pipeline.delete(_keys(host)[2])
            pipeline.execute()

    def _turn(self, host: str, longest: float) -> tuple[float, str]:
        self._restore_pause(host)
        rate = self._settings.rate_for(host)
        interval = 1 / rate if rate else 0
        slack = max(0, _BURST_SECONDS - interval)
        asked_at = time.monotonic()
        milliseconds, outcome = self._take_turn(_keys(host)[:2], [interval, slack, longest])
        if outcome == b"paused":
            self._seen_pauses[host] = asked_at + milliseconds / 1000
        return milliseconds / 1000, outcome.decode()

    def _restore_pause(self, host: str) -> None:
        if (left := self._seen_pauses.get(host, 0) - time.monotonic()) > 0:
            self._redis.set(_keys(host)[1], 1, px=math.ceil(left * 1000), nx=True)
        else:
            self._seen_pauses.pop(host, None)


def _keys(host: str) -> Sequence[str]:
    return [f"{_KEY}{name}:{host}" for name in ("due", "pause", "strikes")]
