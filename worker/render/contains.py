"""Which refs have a change, as text."""

from collections import defaultdict
from collections.abc import Iterator

from worker.questions.contains import Change, Containment, RefStatus, runs
from worker.render import table
from worker.render.commit import story_lines
from worker.text import SHORT_ID, command_line, count, printable
from worker.versions import short_name

_ROWS_SHOWN = 50
_SERIES_SHOWN = 3


def lines(answer: Containment, *, every_ref: bool) -> Iterator[str]:
    asked = answer.sha[:SHORT_ID]
    if len(answer.changes) > 1:
        yield from (f"{asked} is in the stories of {len(answer.changes)} changes.", "")
    for number, change in enumerate(answer.changes):
        yield from [""] * bool(number)
        if any(m.sha == answer.sha and m.role == "revert" for m in change.story.members):
            reverted = change.story.change[:SHORT_ID]
            yield f"{asked} is a revert, so this is about the change it reverts, {reverted}."
        yield from story_lines(change.story)
        yield from map(printable, ("", *_summary(change), *scope(answer), ""))
        listed = every_ref or len(change.refs) <= _ROWS_SHOWN
        groups = [[ref] for ref in change.refs] if listed else _summed_up(change.refs)
        yield from table.lines(("ref", "status", "commit", "evidence"), map(_row, groups))
        if len(groups) < len(change.refs):
            yield from ("", "--ref GLOB or --all-refs lists refs one by one.")


def scope(answer: Containment) -> list[str]:
    """A sentence if some branches or tags were never crawled."""
    if "*" in answer.covers or not answer.covers:
        return []
    return [f"This speaks only for the refs that were crawled: {', '.join(answer.covers)}."]


def hints(answer: Containment) -> Iterator[str]:
    crawl = command_line("ingest", answer.repository)
    if any(change.counts["unknown"] for change in answer.changes):
        yield f"Some history is not stored. To fetch it: {crawl}"
    elif scope(answer):
        yield f"For every branch and tag: {crawl}"


def _summary(change: Change) -> Iterator[str]:
    if first := change.first:
        others = f" (and in other series {', '.join(map(short_name, first[1:_SERIES_SHOWN]))})"
        yield f"First in {short_name(first[0])}{others * (len(first) > 1)}."
    counts = ", ".join(f"{status} {n:,}" for status, n in change.counts.items() if n)
    yield f"{count(len(change.refs), 'ref')}: {counts}."


def _summed_up(refs: list[RefStatus]) -> list[list[RefStatus]]:
    """Runs of neighbours; or if those are still too many, all the refs with one answer."""
    if len(groups := runs(refs)) <= _ROWS_SHOWN:
        return groups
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
