"""The Gitiles URLs of one repository or index, for one attempt at a job."""

from collections.abc import Mapping, Sequence
from urllib.parse import quote, urlencode

from worker import limits
from worker.errors import DeniedError, HostError, NotFoundError
from worker.formats.answers import Body
from worker.formats.trees import blob_of
from worker.sources.client import Client


class Remote:
    """`kept` has answers that came in an attempt which a later request cut short."""

    def __init__(self, client: Client, url: str, kept: Mapping[str, Body] = {}) -> None:
        self._client = client
        self._url = url
        self._asked = False
        self._kept = dict(kept)
        self._answers: dict[str, Body] = {}
        self._interrupted = False

    def worth_keeping(self) -> dict[str, Body]:
        """Nothing if the last request was answered, since then an answer may be what went wrong."""
        return self._kept | self._answers if self._interrupted else {}

    def commit(self, revision: str) -> Body:
        return self._get(f"/+/{quote(revision)}", "JSON")

    def raw_commit(self, revision: str) -> Body:
        return self._get(f"/+/{quote(revision)}", "TEXT")

    def patch(self, sha: str) -> Body:
        return self._get(f"/+/{sha}%5E%21/", "TEXT", limits.PATCH_BYTES)

    def file(self, revision: str, path: str, limit: int) -> Body:
        """In base64."""
        return self._get(f"/+/{quote(revision)}/{quote(path)}", "TEXT", limit)

    def file_id(self, revision: str, path: str) -> str:
        """Of a file that is too large to read."""
        return blob_of(self._get(f"/+/{quote(revision)}/{quote(path)}", "JSON").read())

    def tree(self, revision: str, *, recursive: bool) -> Body:
        return self._get(f"/+/{quote(revision)}/", "JSON", recursive="1" if recursive else None)

    def refs(self, prefix: str) -> Body:
        return self._get(f"/+{quote(prefix)}", "JSON")

    def index(self, refs: Sequence[str] = ()) -> Body:
        return self._get("/", "JSON", b=refs)

    def log(
        self,
        revision: str,
        size: int,
        *,
        base: str | None = None,
        start: str | None = None,
        files: bool = False,
    ) -> Body:
        span = f"{base}..{revision}" if base else revision
        query = {"name-status": "1" if files else None, "n": str(size), "s": start}
        return self._get(f"/+log/{quote(span)}", "JSON", limits.LOG_BYTES, **query)

    def is_well(self) -> bool:
        """Tells a host that answers 500 to everything from one that has a corrupt commit."""
        try:
            self._ask("/+/HEAD?format=TEXT", limits.BODY_BYTES)
        except HostError:
            return False
        except (NotFoundError, DeniedError):
            pass
        return True

    def probe(self) -> None:
        """The cheapest request that any repository answers, with or without that branch."""
        self._ask("/+refs/heads/main?format=JSON", limits.BODY_BYTES)

    def _get(
        self,
        path: str,
        format_: str,
        limit: int = limits.BODY_BYTES,
        /,
        **query: Sequence[str] | None,
    ) -> Body:
        given = {"format": format_, **{name: value for name, value in query.items() if value}}
        path = f"{path}?{urlencode(given, doseq=True)}"
        self._interrupted = True
        self._answers[path] = self._kept.pop(path) if path in self._kept else self._ask(path, limit)
        self._interrupted = False
        return self._answers[path]

    def _ask(self, path: str, limit: int) -> Body:
        wait, self._asked = self._asked, True
        return self._client.get(self._url, path, limit=limit, wait=wait)
