"""A log as a tree, with each dependency's commits under the roll that brought them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from worker.db.connection import Transaction
from worker.query import rolls
from worker.questions import search
from worker.questions.log import Log, LogEntry


@dataclass
class Node:
    """A commit, and for each dependency that it rolls, what it brought in or took out."""

    entry: LogEntry | None  # None stands for the rolls that are not known
    is_listed: bool = True  # otherwise the filter left it out, and it is shown only as a roll
    rolled: dict[str, list["Node"]] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return 1 + sum(node.size for nodes in self.rolled.values() for node in nodes)


def tree(tx: Transaction, log: Log) -> list[Node]:
    nodes = [Node(entry) for entry in log.entries if entry.sha]
    wanted = {entry.rolled_by for entry in log.entries if entry.rolled_by}
    if wanted - {entry.sha for entry in log.entries}:
        nodes = list(_with_rolls(tx, log, wanted))
    return nest(nodes, {each.path: each.parent for each in log.dependencies})


def nest(nodes: list[Node], parents: Mapping[str, str | None]) -> list[Node]:
    entries = [(node, node.entry) for node in nodes if node.entry]
    # One commit may be in the range twice, where two paths pin the same repository.
    by_sha = defaultdict(list)
    for node, entry in entries:
        by_sha[entry.sha].append((node, entry.dependency))
    own, unknown = [], defaultdict[str, Node](lambda: Node(None))
    for node, entry in entries:
        if (path := entry.dependency) is None:
            own.append(node)
            continue
        above = (roll for roll, at in by_sha[entry.rolled_by] if at == parents.get(path))
        (next(above, None) or unknown[path]).rolled.setdefault(path, []).append(node)
    return [*own, *unknown.values()]


def pages(nodes: list[Node], rows: int) -> list[list[Node]]:
    """Of about so many rows each. A roll stays whole, however large."""
    found: list[list[Node]] = [[]]
    filled = 0
    for node in nodes:
        if filled >= rows:
            found, filled = [*found, []], 0
        found[-1].append(node)
        filled += node.size
    return found


def _with_rolls(tx: Transaction, log: Log, wanted: set[str]) -> Iterator[Node]:
    """The log's commits and the `wanted` rolls, and the rolls of those, all in their order."""
    span = (tx, log.repository, log.old_sha, log.new_sha)
    urls = {each.parent: each.parent_url for each in log.dependencies if each.parent}
    parents = list(urls)
    listed = {(entry.dependency, entry.sha): entry for entry in log.entries if entry.sha}
    places: list[tuple[str | None, str, str | None]] = []
    # Backwards, a dependency comes before the one whose commits roll it.
    for path, sha, roll in reversed(rolls.of_dependencies(*span, parents)):
        if sha in wanted or (path, sha) in listed:
            places.append((path, sha, roll))
            wanted |= {roll} if roll else set()
    own = rolls.own(*span, wanted | {sha for path, sha in listed if sha and not path})
    hits = {hit.sha: hit for hit in search.as_hits(tx, list(wanted))}
    for at, sha, roll in [*((None, sha, None) for sha in own), *reversed(places)]:
        if entry := listed.pop((at, sha), None):
            yield Node(entry)
        else:
            url = urls[at] if at else log.repository
            yield Node(_as_entry(hits[sha], url, at, roll), is_listed=False)
    yield from map(Node, listed.values())


def _as_entry(hit: search.Hit, url: str | None, path: str | None, roll: str | None) -> LogEntry:
    about = (hit.subject, hit.author_name, hit.author_email, hit.committed_at)
    return LogEntry(url, hit.sha, path, roll, False, None, None, None, *about, [], None)
