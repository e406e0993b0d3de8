"""Reading a clone's commits, trees and blobs. Nothing here asks a host."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from worker.errors import TooLargeError
from worker.formats import git_output
from worker.formats.trees import Entry
from worker.formats.values import decode_text
from worker.sources.git.program import Git, GitError

_PARENTS = re.compile(rb"tree \w{40}\n((?:parent \w{40}\n)*)")
_DIFF = ("diff-tree", "--stdin", "-r", "--root", "--no-abbrev", "--no-ext-diff")
_MERGES = "--diff-merges=first-parent"
_GITLINK, _NONE = b"160000", b"000000"

Diffs = Mapping[str, list[git_output.Entry]]


def sizes(git: Git, names: Iterable[str]) -> dict[str, int]:
    """By ID, of those of these objects that are there."""
    lines = git.run("cat-file", "--batch-check", "--buffer", lines=names).decode().splitlines()
    return {row[0]: int(row[2]) for row in map(str.split, lines) if len(row) == 3}


def commit_id(git: Git, revision: str) -> str | None:
    """Through any tags."""
    return next(iter(sizes(git, [f"{revision}^{{commit}}"])), None)


def contents(git: Git, ids: Iterable[str], limit: int) -> Iterator[tuple[str, str, bytes]]:
    """The ID, type and bytes of those that are there. The limit is on each."""
    with git.reading("cat-file", "--batch", "--buffer", lines=ids) as output:
        while header := output.readline().decode().split():
            if len(header) == 3:
                id_, kind, size = header
                if int(size) > limit:
                    raise TooLargeError(f"The {kind} {id_} is larger than {limit:,} bytes.")
                data = output.read(int(size))
                output.read(1)
                named = b"%b %d\0%b" % (kind.encode(), len(data), data)
                if hashlib.sha1(named, usedforsecurity=False).hexdigest() != id_:
                    raise GitError(f"{id_} does not hash to its ID")
                yield id_, kind, data


def commits(git: Git, shas: Collection[str], limit: int) -> dict[str, bytes]:
    """Those that are there with their parents, so that their changes can be worked out."""
    found, size = {}, 0
    for id_, type_, data in contents(git, shas, limit):
        if (size := size + len(data)) > limit:
            raise TooLargeError(f"The commits are larger than {limit:,} bytes together.")
        if type_ == "commit":
            found[id_] = data
    parents = {sha: _parents(data) for sha, data in found.items()}
    outside = set().union(*parents.values()) - found.keys()
    missing = outside - sizes(git, outside).keys() if outside else outside
    return {sha: data for sha, data in found.items() if missing.isdisjoint(parents[sha])}


def graph(git: Git, tip: str, size: int | None, excluded: Sequence[str] = ()) -> bytes | None:
    """None if the walk meets a commit that is not there."""
    lines = [f"{tip}^{{commit}}", *(f"^{sha}" for sha in excluded)]
    with suppress(GitError):
        arguments = ("--timestamp", "--parents", f"--max-count={size or -1}", "--stdin")
        return git.run("rev-list", *arguments, lines=lines)
    return None


def has_history(git: Git, tip: str, whole: Sequence[str]) -> bool:
    """`whole` are tips that are known to have theirs."""
    with suppress(GitError):
        git.run("rev-list", "--quiet", "--stdin", lines=[tip, *(f"^{sha}" for sha in whole)])
        return True
    return False


def ancestors(git: Git, tips: Sequence[str]) -> list[str]:
    """A few, ever further back, for a host that has lost the tips to a force-push."""
    shas = git.run("rev-list", "--max-count=4096", "--stdin", lines=tips).decode().split()
    return [shas[2**n - 1] for n in range(1, len(shas).bit_length())]


def tree(git: Git, sha: str, path: str | None = None, *, recursive: bool = False) -> list[Entry]:
    arguments = ["-r"] * recursive + [sha] + (["--", path] if path else [])
    entries = []
    for line in git.run("ls-tree", "-z", *arguments).split(b"\0")[:-1]:
        facts, _, name = line.partition(b"\t")
        mode, kind, id_ = facts.decode().split()
        entries.append(Entry(decode_text(name), int(mode, 8), kind, id_))
    return entries


def exact_diffs(git: Git, shas: Iterable[str], limit: int, *, merges: bool) -> bytes:
    """With only the renames that change nothing, which is all that can be had without blobs."""
    arguments = ("--raw", "-z", "-M100%", *[_MERGES] * merges)
    return git.run(*_DIFF, *arguments, lines=shas, limit=limit)


def diffs(git: Git, shas: Iterable[str], limit: int, *, counts: bool) -> bytes:
    arguments = ("--raw", "-z", "-M", *("--numstat", _MERGES) * counts)
    return git.run(*_DIFF, *arguments, lines=shas, limit=limit)


def patch(git: Git, sha: str, limit: int) -> bytes:
    arguments = ("-p", "-M", _MERGES, "--no-commit-id", "--full-index")
    return git.run(*_DIFF, *arguments, lines=[sha], limit=limit)


def blobs_of(entries: Iterable[git_output.Entry]) -> set[str]:
    """Both sides of each change."""
    sides = (
        side for raw, *_ in entries for side in ((raw[1:7], raw[15:55]), (raw[8:14], raw[56:96]))
    )
    return {id_.decode() for mode, id_ in sides if mode not in (_GITLINK, _NONE)}


def possible_renames(exact: Diffs) -> Diffs:
    """The added and deleted files of each commit that has both."""
    found = {}
    for sha, entries in exact.items():
        added = [entry for entry in entries if entry[0].endswith(b"A")]
        if added and (deleted := [entry for entry in entries if entry[0].endswith(b"D")]):
            found[sha] = added + deleted
    return found


def _parents(data: bytes) -> list[str]:
    match = _PARENTS.match(data)
    return match[1].decode().split()[1::2] if match else []
