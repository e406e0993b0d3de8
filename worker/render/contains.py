"""Which refs have a change, as text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from worker.questions.contains import Change, Containment, RefStatus, gist, runs
from worker.render import table
from worker.render.commit import story_lines
from worker.text import SHORT_ID, command_line, count, printable

_ROWS_SHOWN = 50
_SERIES_SHOWN = 3
_PATHS_SHOWN = 10
_SAYS = {
    "has": "has it",
    "partial": "has only a part of it",
    "reverted": "has reverted it",
    "lacks": "lacks it",
    "unknown": "may have it",
}


def lines(answer: Containment, *, every_ref: bool) -> Iterator[str]:
    asked = answer.sha[:SHORT_ID]
    if len(answer.changes) > 1:
        yield from (f"{asked} is in the stories of {len(answer.changes)} changes.", "")
    for number, change in enumerate(answer.changes):
        yield from [""] * bool(number)
        if any(m.sha == answer.sha and m.role == "revert" for m in change.story.members):
            reverted = change.story.change[:SHORT_ID]
            yield f"{asked} is a revert, so this is about the change it reverts, {reverted}."
        yield from map(printable, (*_summary(answer, change), *scope(answer), ""))
        yield from (*story_lines(change.story), "")
        listed = every_ref or len(change.refs) <= _ROWS_SHOWN
        groups = [[ref] for ref in change.refs] if listed else _summed_up(change.refs)
        rows = (_row(answer, group) for group in groups)
        yield from table.lines(("ref", "status", "commit", "evidence", "known"), rows)
        yield from map(printable, _missing_parts(change))
        if len(groups) < len(change.refs):
            yield from ("", "--ref GLOB or --all-refs lists refs one by one.")


def known(refs: Sequence[RefStatus]) -> str:
    """How surely, for refs with one answer."""
    if confirmed := sum(ref.confirmed for ref in refs):
        return f"{confirmed:,} " * (confirmed < len(refs)) + "confirmed by the files"
    return "by history alone" + ", files not read" * (not any(ref.checked for ref in refs))


def opening(answer: Containment, change: Change) -> str | None:
    """The state on the default branch."""
    if (ref := change.default) is None:
        return None
    by = f" ({ref.sha[:SHORT_ID]})" if ref.sha and ref.sha != change.story.change else ""
    return f"{answer.label(ref.ref)} {_SAYS[ref.status]}{by}, {known([ref])}."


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
    if unread := len({r.ref for change in answer.changes for r in change.refs if not r.checked}):
        yield (
            f"The files of {count(unread, 'ref')} were not read. To read them, name them with "
            "--ref GLOB, and leave out any --offline."
        )


def _summary(answer: Containment, change: Change) -> Iterator[str]:
    yield from filter(None, [opening(answer, change)])
    if first := [answer.label(ref) for ref in change.first[:_SERIES_SHOWN]]:
        others = f" (and in other series {', '.join(first[1:])})"
        yield f"First in {first[0]}{others * (len(first) > 1)}."
    counts = ", ".join(f"{status} {n:,}" for status, n in change.counts.items() if n)
    yield f"{count(len(change.refs), 'ref')}: {counts}."


def _missing_parts(change: Change) -> Iterator[str]:
    for sha, paths in dict.fromkeys((r.sha, tuple(r.paths)) for r in change.refs if r.paths):
        yield from ("", f"Where {(sha or '')[:SHORT_ID]} makes it partial, it is missing from:")
        yield from (f"  {path}" for path in paths[:_PATHS_SHOWN])
        if more := len(paths[_PATHS_SHOWN:]):
            yield f"  ... and {count(more, 'more file')}, which --json lists"


def _summed_up(refs: list[RefStatus]) -> list[list[RefStatus]]:
    """Runs of neighbours; or if those are still too many, all the refs with one answer."""
    if len(groups := runs(refs)) <= _ROWS_SHOWN:
        return groups
    alike: defaultdict[object, list[RefStatus]] = defaultdict(list)
    for ref in refs:
        alike[gist(ref)].append(ref)
    return list(alike.values())


def _row(answer: Containment, run: list[RefStatus]) -> tuple[str | None, ...]:
    first = run[0]
    names = answer.label(first.ref)
    if len(run) > 1:
        names += f" ... {answer.label(run[-1].ref)} ({len(run):,} refs)"
    return names, first.status, first.sha and first.sha[:SHORT_ID], first.evidence, known(run)
