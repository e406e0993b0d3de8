"""Targets that come over HTTP: never a file, and only on hosts that the operator has named."""

from urllib.parse import urlsplit

from msgspec import Struct
from starlette.exceptions import HTTPException

from worker.control import events
from worker.control.submit import submit
from worker.db.connection import Database
from worker.errors import TargetError
from worker.ledger.job import Options
from worker.settings import PREFIX
from worker.targets import DocumentTarget, IndexTarget, Target, host_of, parse_target
from worker.web.bodies import decode

_WANTED = '{"targets": ["URL or ID", ...]}, with "repo": "URL" for bare IDs'


class _Order(Struct, forbid_unknown_fields=True):
    targets: list[str]
    repo: str | None = None


def enqueue(database: Database, body: bytes, allowed_hosts: frozenset[str]) -> list[int]:
    """A job ID for each target. If one is refused, none is queued."""
    targets = _targets(decode(body, _Order, _WANTED))
    with database.transaction() as tx:
        watched_origins = {_origin(watch.url) for watch in events.on_host(tx, None)}
        for origin in map(_origin, {_repository(target) for target in targets}):
            if origin not in watched_origins and not _is_allowed(origin, allowed_hosts):
                raise HTTPException(
                    403,
                    f"{origin} is neither watched nor allowed, so nothing was queued. "
                    f"Watch a repository there, or add the host to {PREFIX}ALLOWED_HOSTS.",
                )
        return submit(tx, targets, Options())


def _targets(order: _Order) -> list[Target]:
    if not order.targets:
        raise HTTPException(400, f"The list of targets is empty. Send {_WANTED}.")
    targets = []
    for number, text in enumerate(order.targets, 1):
        try:
            targets += parse_target(text, repo=order.repo, allow_files=False)
        except TargetError as error:
            cause = str(error).replace("--repo", '"repo"')
            raise HTTPException(400, f"Nothing was queued. Target {number}: {cause}") from None
    return targets


def _repository(target: Target) -> str:
    assert not isinstance(target, DocumentTarget | IndexTarget)
    return target.repository


def _origin(url: str) -> str:
    """With the scheme, since http:// on a watched https:// host is another port."""
    return f"{urlsplit(url).scheme}://{host_of(url)}"


def _is_allowed(origin: str, allowed_hosts: frozenset[str]) -> bool:
    scheme = urlsplit(origin).scheme
    return any(origin == _origin(f"{scheme}://{host}") for host in allowed_hosts)
