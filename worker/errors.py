"""Every error that the product raises on purpose. A job's fate follows from the type."""

from collections.abc import Sequence


class IngestError(Exception):
    """The message says what happened, to what, and what to do next."""


class UsageError(IngestError):
    """A wrong call or setting."""


class TargetError(UsageError, ValueError):
    """Text or a file that names nothing to ingest."""


class AmbiguousError(UsageError):
    """A short ID or a name that fits several stored things."""


class NotStoredError(IngestError, LookupError):
    """The answer depends on something that is not stored. `missing` is what to fetch first."""

    missing: Sequence[str] = ()


class FetchError(IngestError):
    """What a question needs could not be fetched, so its stored answer may be stale or short."""


class TimeLimitError(IngestError):
    """A question that Postgres did not answer in the time allowed."""


class ServiceError(IngestError):
    """Postgres or Redis cannot be reached, installed or started."""


class PermanentError(IngestError):
    """Trying again would give the same result, so the job fails at once."""


class TooLargeError(PermanentError):
    """Input past a stated limit."""


class ContentTooLargeError(TooLargeError):
    """A file or a patch past its limit. Of all errors, only this is a fact to remember for good."""


class DeniedError(PermanentError):
    """The host wants credentials, or refuses the ones it got."""


class RepositoryLostError(IngestError):
    """The host has stopped serving the whole repository, in the middle of its work."""


class CacheTooSmallError(RepositoryLostError):
    """Its clone does not fit, so no part of its work can go on."""


class WrongDocumentError(PermanentError):
    """Whole JSON, but not what was wanted: a tree, a list of refs, a malformed commit."""


class PassingError(IngestError):
    """May be gone at the next attempt, so the job is tried again after a backoff."""


class GarbledError(PassingError):
    """A body that is cut off, or is not JSON or base64 at all."""


class RedirectLoopError(PassingError):
    """The host redirected too often, as one does while its sign-in service is ill."""


class UnreachableError(PassingError):
    """The connection failed or broke."""


class TooSlowError(PassingError):
    """A request ran past its time limit, or was more than the host could answer."""


class GatewayError(PassingError):
    """The answer was 502 or 504, as when a proxy has stopped waiting for the host."""


class HostError(PassingError):
    """The host answered 500, as it does for every page that holds a corrupt commit."""


class CrashError(PassingError):
    """The worker that held the job died, or met an error that no one foresaw."""


class OverdueError(CrashError):
    """A step ran past its time limit, so its process was ended."""


class NotFoundError(PassingError):
    """The host answered 404, which a lagging replica also does."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason


class BusyError(IngestError):
    """Postgres cannot take the job's rows just now. Waiting costs the job no attempt."""


class HostBusyError(IngestError):
    """The host may not be asked just now. Waiting costs the job no attempt."""


class ThrottledError(HostBusyError):
    """The host itself answered this request with 429 or 503."""

    def __init__(self, message: str, pause: float = 0) -> None:
        super().__init__(message)
        self.pause = pause


class UnavailableError(ThrottledError):
    """The answer was 503, which may also be a proxy's, to a request that took too long."""
