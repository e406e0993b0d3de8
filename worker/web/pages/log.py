"""A range's page."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.responses import PlainTextResponse, Response

from worker.db import messages
from worker.db.connection import Transaction
from worker.errors import NotStoredError, UsageError
from worker.query import dependencies, log, log_text
from worker.query.log import Log, LogEntry, Question
from worker.query.reading import attempt
from worker.targets import RangeTarget
from worker.web.pages import missing
from worker.web.pages.view import HEADERS, View, address
from worker.web.parameters import JobId, Repository, Revision

_ENTRIES, _MARKDOWN_ENTRIES = 2000, 20_000


class Asked(Struct):
    repo: Repository
    old: Revision
    new: Revision
    path: list[str] = []
    net: bool = False
    skip: Annotated[int, Meta(ge=0, le=2**31)] = 0
    format: Literal["html", "markdown"] = "html"
    job: JobId | None = None


@dataclass
class Node:
    """A commit, and for each dependency that it rolls, what it brought in or took out."""

    entry: LogEntry
    rolled: dict[str, list["Node"]] = field(default_factory=dict)


@dataclass
class Tree:
    own: list[Node] = field(default_factory=list)
    loose: dict[str, list[Node]] = field(default_factory=dict)  # their roll is unknown or not shown


def page(view: View, asked: Asked, tx: Transaction) -> Response:
    url = missing.repository_url(tx, asked.repo)
    question = _question(tx, url, asked)
    here = {"repo": url, "old": question.old, "new": question.new}
    narrowed = here | {"path": question.paths, "net": asked.net}
    target = f"{url}/+log/{question.old}..{question.new}"
    form = missing.Form(target, address("log", **narrowed), deps=True)
    offer = missing.offer(tx, form, asked.job, "log", target, "--deps")
    skip, size = (0, _MARKDOWN_ENTRIES) if asked.format == "markdown" else (asked.skip, _ENTRIES)
    try:
        with attempt(tx):
            found = log.read(tx, question, skip, size + 1)
    except NotStoredError:
        return missing.page(view, "range", offer)
    shown, more = replace(found, entries=found.entries[:size]), len(found.entries) > size
    shown = shown.net_change() if asked.net else shown
    if asked.format == "markdown":
        return _markdown(shown, more=more)
    unopened = [each for each in found.dependencies if each.failed]
    return view.render(
        "log.html",
        log=shown,
        summary=log_text.summary(shown),
        tree=nest(shown.entries),
        here=here,
        narrowed=narrowed,
        skip=skip,
        size=size,
        more=more,
        net_unknown=shown.lacks_net(),
        offer=offer,
        unopened=unopened,
        # Otherwise asking again would meet the same refusals.
        fetchable=bool(unopened) and not dependencies.are_settled(tx, log.span(tx, question)),
        remarks=[each for each in found.dependencies if each.problem and not each.failed],
        rederive=messages.DUE if messages.is_due(tx) else None,
    )


def nest(entries: list[LogEntry]) -> Tree:
    tree = Tree()
    nodes = [Node(entry) for entry in entries if entry.sha]
    # One commit may be in the range twice, where two paths pin the same repository.
    by_sha: dict[str | None, list[Node]] = {}
    for node in nodes:
        by_sha.setdefault(node.entry.sha, []).append(node)
    for node in nodes:
        if (path := node.entry.dependency) is None:
            tree.own.append(node)
            continue
        rolls = [roll for roll in by_sha.get(node.entry.rolled_by, []) if _is_above(roll, path)]
        (rolls[0].rolled if rolls else tree.loose).setdefault(path, []).append(node)
    return tree


def _is_above(roll: Node, path: str) -> bool:
    return roll.entry.dependency is None or path.startswith(f"{roll.entry.dependency}/")


def _question(tx: Transaction, url: str, asked: Asked) -> Question:
    """A pasted `v1..v2/lib` has come with `v2/lib` as its new end."""
    target, path = RangeTarget(url, asked.old, asked.new), ""
    if "/" in asked.new:
        target, path = log.locate(tx, target, "") or (target, "")
    paths = ["/".join([path, each]) for each in asked.path] if path else asked.path
    return Question(url, target.old, target.new, paths or [path][: bool(path)], deps=True)


def _markdown(found: Log, *, more: bool) -> Response:
    """Text that is copied elsewhere has no notice beside it, so it is whole or refused."""
    found.require_net()
    if more:
        raise UsageError(
            f"The range has over {_MARKDOWN_ENTRIES:,} commits. Narrow it, or run "
            "`gitiles-ingest log` with --format markdown."
        )
    return PlainTextResponse(
        "".join(f"{line}\n" for line in log_text.as_markdown(found)), 200, HEADERS
    )
