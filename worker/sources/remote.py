"""What a job may ask of one repository, whichever way its host is read."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence

from worker.formats.answers import Body

WantedFile = tuple[str, str, str]  # a commit, a path in it, and the ID of the blob there


class Remote(ABC):
    """For one attempt at a job. `worker.formats` reads the bodies of both sources alike."""

    @abstractmethod
    def refs(self, prefix: str) -> Body:
        """The ref of this name, or those below it."""

    @abstractmethod
    def head(self) -> Body:
        """The commit of the default branch, for `formats.head`."""

    @abstractmethod
    def commit(self, revision: str) -> Body:
        """With its files."""

    @abstractmethod
    def raw_commit(self, revision: str) -> Body:
        """In base64."""

    @abstractmethod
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
        """BASE..REVISION from `start` on. If only some are `wanted`, it may leave out the rest."""

    @abstractmethod
    def patch(self, sha: str) -> Body:
        """In base64, against the first parent."""

    @abstractmethod
    def tree(self, revision: str, *, recursive: bool, folder: str = "") -> Body:
        """The names are relative to the folder."""

    @abstractmethod
    def file(self, revision: str, path: str, limit: int) -> Body:
        """In base64, which is what the limit is on."""

    @abstractmethod
    def files(self, wanted: Sequence[WantedFile], limit: int) -> list[Body | None]:
        """Each as `file` gives it, or None if it is past the limit."""

    @abstractmethod
    def file_id(self, revision: str, path: str) -> str:
        """Of a file, a folder or a gitlink, without reading it."""

    @abstractmethod
    def index(self, refs: Sequence[str] = ()) -> Body:
        """The repositories below this URL, each with those of these refs that it has."""

    @abstractmethod
    def probe(self) -> None:
        """The cheapest request that any repository answers."""

    def prefetch(self, blobs: Collection[str], patches: Iterable[str]) -> None:  # noqa: B027
        """Says that these blobs, and these commits' patches, will be asked for one by one."""

    def is_well(self) -> bool:
        """Tells a host that answers 500 to everything from one that has a corrupt commit."""
        return True
