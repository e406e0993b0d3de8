"""A repository's answers by Git's protocol: refs from the host, and the rest from a clone."""

import base64
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

import msgspec

from worker import limits
from worker.errors import (
    GarbledError,
    GatewayError,
    HostError,
    IngestError,
    NotFoundError,
    PassingError,
    PermanentError,
    ThrottledError,
    TooLargeError,
    TooSlowError,
    UnavailableError,
    UnreachableError,
)
from worker.formats import git_output
from worker.formats.answers import Body, compressed, too_large
from worker.formats.git_output import Output
from worker.formats.trees import Entry
from worker.sources.answers import NO_SUCH_OBJECT, NOT_A_COMMIT
from worker.sources.client import Client
from worker.sources.git import objects
from worker.sources.git.cache import Cache
from worker.sources.git.clone import Clone, replace_file
from worker.sources.git.fetching import Fetcher
from worker.sources.git.program import GitError
from worker.sources.git.protocol import Connection, Ref, Server
from worker.sources.remote import Remote, WantedFile
from worker.targets import is_full_id

_SERVER = "server.json"
_SHORT_ID = re.compile("[0-9a-f]{4,39}")
_STEPS = re.compile(r"(?:[~^][0-9]{0,9})*")


class Work(Protocol):
    """The job that a clone is used for."""

    counts: bool  # commits are to come with their line counts, and merges with their changes
    wants_blobs: bool  # nearly all of them

    def take_clone(self) -> Path:
        """Gives the `git` program. Raises HostBusyError if another machine has the clone."""

    def other_tips(self) -> Collection[str]: ...

    def pulse(self, received: int) -> None:
        """Says that long work goes on, and raises if it should not."""


class GitRemote(Remote):
    """Without `work` it has no clone, and gives only refs."""

    def __init__(self, client: Client, url: str, work: Work | None = None) -> None:
        self._client, self._url, self._work = client, url, work
        self._cache = Cache(client.settings)
        self._server_file = self._cache.folder(url) / _SERVER
        self._head: Ref | None = None

    @cached_property
    def connection(self) -> Connection:
        with suppress(OSError, ValueError):
            server = msgspec.json.decode(self._server_file.read_bytes(), type=Server)
            return Connection(self._client, self._url, server)
        return Connection(self._client, self._url)

    def close(self) -> None:
        """Remembers what the host can do, which spares each later fetch a request."""
        if self._work and "connection" in vars(self) and self.connection.has_learnt:
            with suppress(OSError):
                replace_file(self._server_file, msgspec.json.encode(self.connection.server))
        if "_clone" in vars(self):
            self._clone.close()

    def refs(self, prefix: str) -> Body:
        with self._asking():
            listed = self.connection.refs([prefix, "HEAD"])
        self._head = listed.get("HEAD")
        start = "" if prefix == "refs" else f"{prefix}/"
        # In Gitiles' form: the names below a prefix are relative to it.
        named = {
            name.removeprefix(start): ref
            for name, ref in listed.items()
            if f"{name}/".startswith(f"{prefix}/")
        }
        return compressed(msgspec.json.encode(named))

    def head(self) -> Body:
        """As of the last listing, which has no need of a clone."""
        if self._head is None:
            raise NotFoundError(f"HEAD of {self._url} names no branch.", NO_SUCH_OBJECT)
        return compressed(Output(graph=f"0 {self._head.value}".encode()).encode())

    def commit(self, revision: str) -> Body:
        with self._asking():
            return self._with_changes(self._commit(revision), limits.BODY_BYTES)

    def raw_commit(self, revision: str) -> Body:
        with self._asking():
            (data,) = self._commit(revision).values()
        return _in_base64(data)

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
        with self._asking():
            if not wanted:
                graph = self._graph(start or revision, size, base)
                if not files:
                    return compressed(Output(graph, graph.count(b"\n") == size).encode())
                wanted = [node.sha for node in git_output.nodes_of(graph)]
            found = objects.commits(self._clone.git, wanted, limits.LOG_BYTES)
            if len(found) < len(wanted):  # the clone that listed them is gone
                if base:
                    self._graph(revision, 1, base)
                found = self._commits(wanted, limits.LOG_BYTES)
            return self._with_changes(found, limits.LOG_BYTES)

    def patch(self, sha: str) -> Body:
        with self._asking():
            (sha,) = self._commit(sha)
            self._fetcher.blobs(self._blobs_of_patches([sha]))
            try:
                return _in_base64(objects.patch(self._clone.git, sha, limits.PATCH_BYTES * 3 // 4))
            except TooLargeError:
                raise too_large(limits.PATCH_BYTES, is_content=True) from None

    def tree(self, revision: str, *, recursive: bool, folder: str = "") -> Body:
        with self._asking():
            (sha,) = self._commit(revision)
            root = self._entry(sha, folder).id if folder else sha
            entries = objects.tree(self._clone.git, root, recursive=recursive)
        return compressed(msgspec.json.encode({"entries": entries}))

    def file(self, revision: str, path: str, limit: int) -> Body:
        entry = self._entry(revision, path)
        if entry.type != "blob":  # Gitiles, too, gives a gitlink's ID
            return _in_base64(entry.id.encode())
        if body := self.files([(revision, path, entry.id)], limit)[0]:
            return body
        raise too_large(limit, is_content=True)

    def files(self, wanted: Sequence[WantedFile], limit: int) -> list[Body | None]:
        most = limit * 3 // 4
        with self._asking():
            self._fetcher.blobs(ids := {blob for _, _, blob in wanted})
            sizes = objects.sizes(self._clone.git, ids)
            if missing := ids - sizes.keys():
                raise self._missing(f"blob {min(missing)}")
            small = [blob for blob, size in sizes.items() if size <= most]
            found = objects.contents(self._clone.git, small, most)
            bodies = {blob: _in_base64(data) for blob, _, data in found}
        return [bodies.get(blob) for _, _, blob in wanted]

    def file_id(self, revision: str, path: str) -> str:
        return self._entry(revision, path).id

    def prefetch(self, blobs: Collection[str], patches: Iterable[str]) -> None:
        with self._asking():
            shas = self._commits(listed, limits.BODY_BYTES) if (listed := list(patches)) else ()
            with suppress(NotFoundError):  # the one that is lost then fails by itself
                self._fetcher.blobs({*blobs, *self._blobs_of_patches(shas)})

    def index(self, refs: Sequence[str] = ()) -> Body:
        raise PermanentError("Only a Gitiles host lists its repositories. Give each one's URL.")

    def probe(self) -> None:
        with self._asking():
            self.connection.greet()

    @cached_property
    def _clone(self) -> Clone:
        assert self._work is not None
        return Clone(self._cache, self._url, self._work.take_clone(), self._work.pulse)

    @cached_property
    def _fetcher(self) -> Fetcher:
        assert self._work is not None
        tips, blobs = self._work.other_tips, self._work.wants_blobs
        return Fetcher(self.connection, self._clone, tips, wants_blobs=blobs)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """After some errors Gitiles is asked for less. Here that would not help."""
        try:
            yield
        except UnavailableError as error:
            raise ThrottledError(str(error), error.pause) from None
        except (GarbledError, GatewayError, HostError, TooSlowError, UnreachableError) as error:
            raise PassingError(str(error)) from None
        except GitError as error:
            raise self._unless_damaged(HostError(f"Git cannot read it: {error}.")) from None
        except OSError as error:
            raise PassingError(f"Cannot use {self._cache.root}: {error.strerror}.") from None

    def _unless_damaged(self, error: IngestError) -> IngestError:
        with suppress(OSError):
            if not self._clone.is_damaged():
                return error
            self._clone.empty()
        return PassingError(f"The clone of {self._url} was damaged, so it is fetched again.")

    def _missing(self, what: str, reason: str = NO_SUCH_OBJECT) -> IngestError:
        message = f"The repository has no {what}. Check the ID or name, and that it was pushed."
        error = NotFoundError(message, reason)
        return self._unless_damaged(error) if "_clone" in vars(self) else error

    def _resolve(self, revision: str) -> str:
        """An object's full ID. A name is asked of the host, and comes before a short ID."""
        name = re.split("[~^]", revision)[0]
        if not _STEPS.fullmatch(steps := revision.removeprefix(name)):
            raise NotFoundError(f"The repository has no revision {revision}.", NO_SUCH_OBJECT)
        id_: str | None = name.lower() if is_full_id(name.lower()) else self._named(name)
        if id_ is None and _SHORT_ID.fullmatch(name.lower()):
            self._fetcher.everything()
            id_ = objects.commit_id(self._clone.git, name)
        if id_ and steps:
            target = id_ + steps
            id_ = self._fetcher.history([id_], lambda: objects.commit_id(self._clone.git, target))
        if id_ is None:
            raise self._missing(f"revision {revision}")
        return id_

    def _named(self, name: str) -> str | None:
        names = [name] * (name == "HEAD" or name.startswith("refs/"))
        names += [f"refs/{name}"] * ("/" in name)  # else `c` would list all of refs/changes
        names += [f"refs/tags/{name}", f"refs/heads/{name}"]
        listed = self.connection.refs(names)
        return next((ref.peeled or ref.value for n in names if (ref := listed.get(n))), None)

    def _commit(self, revision: str) -> dict[str, bytes]:
        id_, git = self._resolve(revision), self._clone.git

        def look() -> dict[str, bytes] | None:
            if sha := objects.commit_id(git, id_):
                return objects.commits(git, [sha], limits.BODY_BYTES) or None
            return {} if objects.sizes(git, [id_]) else None

        if found := self._fetcher.commits([id_], look):
            return found
        raise self._missing(f"commit {revision}", NO_SUCH_OBJECT if found is None else NOT_A_COMMIT)

    def _commits(self, shas: Sequence[str], limit: int) -> dict[str, bytes]:
        """Any that a force-push has taken away are left out."""

        found: dict[str, bytes] = {}

        def look() -> dict[str, bytes] | None:
            nonlocal found
            found = objects.commits(self._clone.git, shas, limit)
            return found if found.keys() >= set(shas) else None

        if self._fetcher.commits(shas, look) is None:
            error = self._missing(f"commit {min(set(shas) - found.keys())}")
            if not (found and isinstance(error, NotFoundError)):
                raise error
        return found

    def _graph(self, revision: str, size: int, base: str | None) -> bytes:
        graph = self._fetcher.graph(self._resolve(revision), size, base and self._resolve(base))
        if graph is None:
            raise self._missing(f"commit {revision}" + (f" or none {base}" if base else ""))
        return graph

    def _with_changes(self, commits: dict[str, bytes], limit: int) -> Body:
        assert self._work is not None
        counts = self._work.counts
        diffs = self._diffs(commits, limit, counts=counts)
        output = Output(objects=list(commits.values()), diffs=diffs, counted=counts)
        return compressed(output.encode())

    def _diffs(self, shas: Collection[str], limit: int, *, counts: bool) -> bytes:
        git = self._clone.git
        if self._clone.has_blobs:
            with suppress(GitError):  # a commit that came alone, earlier, has none
                return objects.diffs(git, shas, limit, counts=counts)
        exact = objects.exact_diffs(git, shas, limit, merges=counts)
        changes = git_output.entries(exact)
        again = changes if counts else objects.possible_renames(changes)
        self._fetcher.blobs(objects.blobs_of(e for entries in again.values() for e in entries))
        fuller = objects.diffs(git, again, limit, counts=counts) if again else b""
        return fuller if counts else exact + fuller

    def _blobs_of_patches(self, shas: Collection[str]) -> set[str]:
        exact = objects.exact_diffs(self._clone.git, shas, limits.BODY_BYTES, merges=True)
        return objects.blobs_of(
            e for entries in git_output.entries(exact).values() for e in entries
        )

    def _entry(self, revision: str, path: str) -> Entry:
        with self._asking():
            (sha,) = self._commit(revision)
            is_plain = not {"", ".", ".."} & set(path.split("/")) and "\0" not in path
            for entry in objects.tree(self._clone.git, sha, path) if is_plain else ():
                return entry
        raise NotFoundError(f"Commit {sha} has no file {path}.", NO_SUCH_OBJECT)


def _in_base64(data: bytes) -> Body:
    return compressed(base64.b64encode(data))
