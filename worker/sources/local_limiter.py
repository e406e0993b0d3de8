"""The rate limit for one process that has no Redis, with a budget of requests."""

import time

from worker.errors import HostBusyError
from worker.settings import Settings
from worker.sources.ratelimit import RateLimiter

_LONGEST_WAIT = 10


class BudgetSpentError(Exception):
    """No request is left."""


class LocalLimiter(RateLimiter):
    """Overrides all that a Client calls. It allows no burst."""

    def __init__(self, settings: Settings, budget: int) -> None:
        self._settings = settings
        self._budget = budget
        self._due = 0.0
        self._paused_until = 0.0
        self.sent = 0
        self.sent_at = 0.0  # of the last request, after any wait for its turn
        self.throttled = 0

    def enter(self, host: str, *, wait: bool) -> None:
        if self.sent >= self._budget:
            raise BudgetSpentError
        now = time.monotonic()
        if (pause := self._paused_until - now) > _LONGEST_WAIT:
            raise HostBusyError(f"{host} has asked for a pause of {pause:.0f} s. Try again then.")
        time.sleep(max(0, self._due - now, pause))
        rate = self._settings.rate_for(host)
        self.sent_at = time.monotonic()
        self._due = self.sent_at + (1 / rate if rate else 0)
        self.sent += 1

    def pause(self, host: str, seconds: float | None) -> float:
        self.throttled += 1
        length = seconds or self._settings.retry_seconds * 2.0**self.throttled
        self._paused_until = time.monotonic() + length
        return length

    def count(self, host: str, status: int | str) -> None:
        pass
