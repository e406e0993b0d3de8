"""The server as a test sees it: repositories, options, faults and a record of requests."""

import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import quote

from . import backend
from .exchange import Exchange
from .faults import Fault
from .messages import Answer, Refusal, Request
from .options import Options
from .prerender import Prerendered
from .routes import route
from .source import Source
from .wire import Connection, Listener


@dataclass(eq=False)
class _Injection:
    fault: Fault
    when: Callable[[Request], bool]
    times: int | None


@dataclass(kw_only=True, eq=False)
class Gitiles(Options):
    """Serves on 127.0.0.1 inside a `with` block. All options but `tls` may change meanwhile."""

    tls: ssl.SSLContext | None = None
    before: Callable[[Request], Fault | None] | None = None
    requests: list[Request] = field(default_factory=list, init=False, repr=False)
    peak_in_flight: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self._sources: dict[str, Source] = {}
        self._injections: list[_Injection] = []
        self._in_flight = 0
        self._lock = threading.RLock()
        self._listener = Listener(self._handle, self.tls)
        self.origin = f"{'https' if self.tls else 'http'}://127.0.0.1:{self._listener.port}"

    def __enter__(self) -> Self:
        self._listener.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.stop()

    @property
    def url(self) -> str:
        return self.origin + self.context_path

    def add(self, name: str, source: Source) -> str:
        self._sources[name] = source
        return f"{self.url}/{quote(name)}"

    def remove(self, name: str) -> None:
        del self._sources[name]

    def inject(
        self,
        fault: Fault,
        when: Callable[[Request], bool] = lambda request: True,
        times: int | None = 1,
    ) -> None:
        """Serve the fault for the next `times` requests that match, or for all if None."""
        with self._lock:
            self._injections.append(_Injection(fault, when, times))

    def clear_faults(self) -> None:
        """Drop what `inject` added; `before` stays."""
        with self._lock:
            self._injections.clear()

    def prerender(self) -> None:
        """Render every log entry now, for the present `time_zone`."""
        for source in set(self._sources.values()):
            if not (source.prerendered and source.prerendered.zone == self.time_zone):
                source.prerendered = Prerendered(source, self.time_zone)

    def _handle(self, request: Request, connection: Connection) -> None:
        self._begin(request)
        exchange = Exchange(request, connection, self._listener.stopping, self._answer, self._end)
        try:
            fault = (self.before and self.before(request)) or self._injected(request)
            self._pause(self.delay)
            if fault:
                fault.serve(exchange)
            else:
                exchange.send(exchange.answer())
        finally:
            exchange.end(request.status)

    def _begin(self, request: Request) -> None:
        with self._lock:
            self.requests.append(request)
            self._in_flight += 1
            self.peak_in_flight = max(self.peak_in_flight, self._in_flight)

    def _end(self) -> None:
        with self._lock:
            self._in_flight -= 1

    def _injected(self, request: Request) -> Fault | None:
        with self._lock:
            for rule in self._injections:
                if rule.times != 0 and rule.fault.suits(request) and rule.when(request):
                    if rule.times is not None:
                        rule.times -= 1
                    return rule.fault
        return None

    def _answer(self, request: Request, hidden_ref: str | None) -> Answer:
        try:
            if backend.is_for_git(request):
                return backend.answer(request, self._sources, self)
            if not self.serves_gitiles or request.path[1:].partition("/+")[0] in self.git_only:
                raise Refusal(404)
            answer = route(request, self._sources, self, self.clone_base or self.url, hidden_ref)
        except Refusal as refusal:
            answer = refusal.answer if self.gives_reasons else replace(refusal.answer, headers={})
        passed = max(answer.visited - answer.listed, 0) * self.charges_for_walks
        seconds = (answer.work + passed / 16) * self.delay_per_commit
        self._pause(min(seconds, self.time_limit))
        if seconds > self.time_limit:
            answer = Refusal(504).answer
        return answer.compressed() if request.accepts_gzip else answer

    def _pause(self, seconds: float) -> None:
        if seconds:
            self._listener.stopping.wait(seconds)
