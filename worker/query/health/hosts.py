"""What Redis knows of the Gitiles hosts: their answers, and how long each must be left alone."""

from dataclasses import dataclass

import redis

from worker.settings import Settings
from worker.sources import ratelimit

_THROTTLING = ("429", "503")


@dataclass(frozen=True)
class Host:
    name: str
    requests: dict[str, int]  # by status, or "error" for no answer
    wait_seconds: float

    @property
    def throttled(self) -> int:
        return sum(self.requests.get(status, 0) for status in _THROTTLING)


def read(client: redis.Redis, settings: Settings) -> list[Host] | None:
    """None if Redis is down, which must not hide what Postgres has to say."""
    limiter = ratelimit.RateLimiter(client, settings)
    requests: dict[str, dict[str, int]] = {}
    try:
        for (name, status), number in sorted(ratelimit.request_counts(client).items()):
            requests.setdefault(name, {})[status] = number
        return [Host(name, answers, limiter.wait_for(name)) for name, answers in requests.items()]
    except redis.RedisError:
        return None
