"""A range's page."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta, Struct
from starlette.responses import PlainTextResponse, Response

from worker.db import messages
from worker.db.connection import Transaction
from worker.errors import NotStoredError, UsageError
from worker.query.reading import attempt
from worker.questions import resolve
from worker.questions.log import Log, LogEntry, Question
from worker.render import log as render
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
    url = resolve.repository(tx, asked.repo)
    skip, size = (0, _MARKDOWN_ENTRIES) if asked.format == "markdown" else (asked.skip, _ENTRIES)
    question = Question(url, asked.old, asked.new, tuple(asked.path), True, asked.net, skip, size)
    target = f"{url}/+log/{asked.old}..{asked.new}"
    back = address("log", repo=url, old=asked.old, new=asked.new, path=asked.path, net=asked.net)
    command = ("log", target, "--deps", *["--net"] * asked.net)
    offer = missing.offer(view, tx, question, back, asked.job, *command)
    try:
        with attempt(tx):
            found = question.answer(tx)
    except NotStoredError:
        if asked.format == "markdown":
            raise
        return missing.page(view, "net change" if asked.net else "range", target, offer)
    if asked.format == "markdown":
        return _markdown(found)
    here = {"repo": url, "old": found.old, "new": found.new}
    unopened = [each for each in found.dependencies if each.failed]
    return view.render(
        "log.html",
        log=found,
        summary=render.summary(found),
        tree=nest(found.entries),
        here=here,
        narrowed=here | {"path": found.paths, "net": asked.net},
        skip=skip,
        size=size,
        offer=offer,
        unopened=unopened,
        # Otherwise asking again would meet the same refusals.
        fetchable=bool(unopened) and question.can_open_more(tx),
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


def _markdown(found: Log) -> Response:
    """Text that is copied elsewhere has no notice beside it, so it is whole or refused."""
    if found.more:
        raise UsageError(
            f"The range has over {_MARKDOWN_ENTRIES:,} commits. Narrow it, or run "
            "`gitiles-ingest log` with --format markdown."
        )
    return PlainTextResponse(
        "".join(f"{line}\n" for line in render.as_markdown(found)), 200, HEADERS
    )
