"""The `contains` command."""

from collections import defaultdict
from collections.abc import Iterator

import click
import msgspec

from worker.cli import commit_text, lookup, options
from worker.cli.output import print_json, print_lines, print_table, say
from worker.db import messages
from worker.db.connection import Transaction
from worker.errors import NotStoredError, UsageError
from worker.query import commits, stories
from worker.query.log_text import SHORT_ID
from worker.query.reading import reading
from worker.query.stories import Change, Containment, RefStatus
from worker.text import count
from worker.versions import short_name

_ROWS_SHOWN = 50
_SERIES_SHOWN = 3


@click.command()
@click.argument("text", metavar="COMMIT")
@options.repo
@options.refs
@click.option("--all-refs", is_flag=True, help="List every ref, however many.")
@options.as_json
@options.timeout
def contains(
    text: str,
    repo: str | None,
    refs: tuple[str, ...],
    all_refs: bool,
    as_json: bool,
    timeout: float | None,
) -> None:
    """Say which refs have a change, lack it or have reverted it.

    COMMIT is anything that `show` takes. Its picks, reverts and relands count, and any of them
    gives the same answer. Refs are those of the last crawl. Past 50, neighbours with the same
    answer share a line, unless --ref or --all-refs asks for them.

    \b
    Examples:
      gitiles-ingest contains 8f14b4350b
      gitiles-ingest contains ca94c9663f --repo tools --ref 'gopls/v*'
    """
    with lookup.commit(text, repo, timeout) as found, reading(found.database) as tx:
        url = found.repository or _only_holder(tx, found.sha)
        answer = stories.contains(tx, url, found.sha, refs)
        if messages.is_due(tx):
            say(f"Note: {messages.DUE}")
    if not answer.changes[0].refs:
        wanted = f"matches {' or '.join(refs)}" if refs else "is stored"
        raise NotStoredError(f"No ref of {url} {wanted}. To crawl it: gitiles-ingest ingest {url}")
    if as_json:
        print_json(msgspec.to_builtins(answer))
    else:
        _print(answer, every_ref=all_refs or bool(refs))


def _only_holder(tx: Transaction, sha: str) -> str:
    match commits.holders(tx, sha):
        case [url]:
            return url
        case []:
            raise UsageError(f"Commit {sha} is in no stored repository. Add --repo URL.")
        case urls:
            raise UsageError(f"Commit {sha} is in {', '.join(urls)}. Choose one with --repo.")


def _print(answer: Containment, *, every_ref: bool) -> None:
    asked = answer.sha[:SHORT_ID]
    if len(answer.changes) > 1:
        print_lines(f"{asked} is in the stories of {len(answer.changes)} changes.", "")
    for number, change in enumerate(answer.changes):
        if number:
            print_lines("")
        if any(m.sha == answer.sha and m.role == "revert" for m in change.story.members):
            reverted = change.story.change[:SHORT_ID]
            print_lines(f"{asked} is a revert, so this is about the change it reverts, {reverted}.")
        for line in commit_text.story_lines(change.story):
            print(line)
        print_lines("", *_summary(change, answer.repository), "")
        listed = every_ref or len(change.refs) <= _ROWS_SHOWN
        runs = [[ref] for ref in change.refs] if listed else _summed_up(change.refs)
        print_table(("ref", "status", "commit", "evidence"), map(_row, runs))
        if len(runs) < len(change.refs):
            print_lines("", "--ref GLOB or --all-refs lists refs one by one.")


def _summary(change: Change, repository: str) -> Iterator[str]:
    if first := change.first:
        others = f" (and in other series {', '.join(map(short_name, first[1:_SERIES_SHOWN]))})"
        yield f"First in {short_name(first[0])}{others * (len(first) > 1)}."
    counts = ", ".join(f"{status} {n:,}" for status, n in change.counts.items() if n)
    yield f"{count(len(change.refs), 'ref')}: {counts}."
    if change.counts["unknown"]:
        yield f"Some history is not stored. To fetch it: gitiles-ingest ingest {repository}"


def _summed_up(refs: list[RefStatus]) -> list[list[RefStatus]]:
    """Runs of neighbours; or if those are still too many, all the refs with one answer."""
    if len(runs := stories.runs(refs)) <= _ROWS_SHOWN:
        return runs
    alike: defaultdict[tuple[str, str | None], list[RefStatus]] = defaultdict(list)
    for ref in refs:
        alike[ref.status, ref.sha].append(ref)
    return list(alike.values())


def _row(run: list[RefStatus]) -> tuple[str | None, ...]:
    first = run[0]
    names = short_name(first.ref)
    if len(run) > 1:
        names += f" ... {short_name(run[-1].ref)} ({len(run):,} refs)"
    return names, first.status, first.sha and first.sha[:SHORT_ID], first.evidence
