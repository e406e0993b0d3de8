"""The Gitiles URLs of one repository or index, for one attempt at a job."""

import re
from collections.abc import Callable, Mapping, Sequence
from urllib.parse import quote, urlencode

from worker import limits
from worker.errors import ContentTooLargeError, DeniedError, HostError, IngestError, NotFoundError
from worker.formats.answers import Body
from worker.formats.trees import blob_of
from worker.sources.client import Client
from worker.sources.remote import Remote, WantedFile


class GitilesRemote(Remote):
    """`kept` has answers that came in an attempt which a later request cut short.

    `on_error` hears of each failed request with its view, such as `+log`, and may raise anew.
    """

    def __init__(
        self,
        client: Client,
        url: str,
        kept: Mapping[str, Body] = {},
        on_error: Callable[[IngestError, str], None] | None = None,
    ) -> None:
        self.has_answered = False
        self._on_error = on_error
        self._client = client
        self._url = url
        self._asked = False
        self._kept = dict(kept)
        self._answers: dict[str, Body] = {}
        self._interrupted = False

    def worth_keeping(self) -> dict[str, Body]:
        """Nothing if the last request was answered, since then an answer may be what went wrong."""
        return self._kept | self._answers if self._interrupted else {}

    def head(self) -> Body:
        return self.raw_commit("HEAD")

    def commit(self, revision: str) -> Body:
        return self._get(f"/+/{quote(revision)}", "JSON")

    def raw_commit(self, revision: str) -> Body:
        return self._get(f"/+/{quote(revision)}", "TEXT")

    def patch(self, sha: str) -> Body:
        return self._get(f"/+/{sha}%5E%21/", "TEXT", limits.PATCH_BYTES)

    def file(self, revision: str, path: str, limit: int) -> Body:
        return self._get(f"/+/{quote(revision)}/{quote(path)}", "TEXT", limit)

    def files(self, wanted: Sequence[WantedFile], limit: int) -> list[Body | None]:
        bodies: list[Body | None] = []
        for commit, path, _ in wanted:
            try:
                (body := self.file(commit, path, limit)).read()  # its size shows once inflated
                bodies.append(body)
            except ContentTooLargeError:
                bodies.append(None)
        return bodies

    def file_id(self, revision: str, path: str) -> str:
        return blob_of(self._get(f"/+/{quote(revision)}/{quote(path)}", "JSON").read())

    def tree(self, revision: str, *, recursive: bool, folder: str = "") -> Body:
        path = f"/+/{quote(revision)}/{quote(folder)}{'/' * bool(folder)}"
        return self._get(path, "JSON", recursive="1" if recursive else None)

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
        wanted: Sequence[str] = (),
    ) -> Body:
        span = f"{base}..{revision}" if base else revision
        query = {"name-status": "1" if files else None, "n": str(size), "s": start}
        return self._get(f"/+log/{quote(span)}", "JSON", limits.LOG_BYTES, **query)

    def is_well(self) -> bool:
        try:
            self._ask("/+/HEAD?format=TEXT", limits.BODY_BYTES)
        except HostError:
            return False
        except (NotFoundError, DeniedError):
            pass
        return True

    def probe(self) -> None:
        """It answers with or without that branch."""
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
        try:
            self._answers[path] = (
                self._kept.pop(path) if path in self._kept else self._ask(path, limit)
            )
        except IngestError as error:
            if self._on_error and path.startswith("/+"):
                self._on_error(error, re.split("[/?]", path)[1])
            raise
        self._interrupted = False
        return self._answers[path]

    def _ask(self, path: str, limit: int) -> Body:
        wait, self._asked = self._asked, True
        body = self._client.get(self._url, path, limit=limit, wait=wait)
        self.has_answered = True
        return body
