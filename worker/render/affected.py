"""Who has a flaw, as text and as an OSV record."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby

from worker import versions
from worker.errors import NotStoredError
from worker.questions.affected import STATUSES, Affected, Candidate, RefVerdict
from worker.render import table
from worker.text import SHORT_ID, count, printable
from worker.versions import short_name

_ROWS_SHOWN, _RUNNERS_UP = 30, 2
_HOW = {"given": "Brought in by", "message": "Its message names", "code": "A guess from the code:"}


def lines(answer: Affected, *, every_ref: bool) -> Iterator[str]:
    yield printable(f"The fix: {answer.sha[:SHORT_ID]}  {answer.subject}")
    for one in answer.introduced:
        yield printable(f"{_HOW[one.evidence]} {one.sha[:SHORT_ID]}  {one.subject}")
    if is_guess(answer):
        yield printable(f"  It {'; '.join(answer.candidates[0].reasons)}.")
        for candidate in answer.candidates[1 : 1 + _RUNNERS_UP]:
            yield from map(printable, _runner_up(candidate))
    yield from ("", *map(printable, summary(answer)), "")
    listed = every_ref or len(answer.refs) <= _ROWS_SHOWN
    groups = [[ref] for ref in answer.refs] if listed else runs(answer.refs)
    groups.sort(key=lambda run: STATUSES.index(run[0].status))
    if not listed and len(groups) > _ROWS_SHOWN:  # what is affected is what the reader came for
        groups = [run for run in groups if run[0].status in ("affected", "unknown")]
    yield from table.lines(("ref", "status"), map(_row, groups)) if groups else ()
    if len(groups) < len(answer.refs):
        yield from ("", "--ref GLOB or --all-refs lists refs one by one.")


def is_guess(answer: Affected) -> bool:
    return any(one.evidence == "code" for one in answer.introduced)


def summary(answer: Affected) -> list[str]:
    counts = ", ".join(f"{status} {n:,}" for status, n in answer.counts.items() if n)
    found = [f"{count(len(answer.refs), 'ref')}{', by that guess' * is_guess(answer)}: {counts}."]
    if answer.unread:
        found.append(f"The answer may change: it lacks {answer.unread} of the patches and files.")
    elif not answer.introduced:
        found.append("Nothing shows which commit brought the flaw in. Name it with --introduced.")
    if answer.unchecked:
        found.append(
            f"For {count(answer.unchecked, 'ref')} that is by history: no files were read."
        )
    if not answer.history_complete:
        found.append("Some history before the fix is not stored, and the cause may lie there.")
    if answer.covers and "*" not in answer.covers:
        found.append(
            f"This speaks only for the refs that were crawled: {', '.join(answer.covers)}."
        )
    return found


def runs(refs: Sequence[RefVerdict]) -> list[list[RefVerdict]]:
    """Neighbours in one series with one status."""
    return [list(run) for _, run in groupby(refs, lambda r: (versions.series(r.ref), r.status))]


def as_osv(answer: Affected, id_: str | None) -> dict[str, object]:
    """With no `id_`, one of those that OSV leaves to private use."""
    if not answer.introduced:
        raise NotStoredError("A record needs the commit that brought the flaw in: --introduced ID.")
    name = re.sub(r"[^\w.-]", "-", answer.repository.rpartition("/")[2], flags=re.ASCII)
    time = datetime.fromisoformat(answer.as_of) if answer.as_of else datetime.now(UTC)
    events = [{"introduced": sha} for sha in answer.opening]
    events += [{"fixed": sha} for sha in answer.closing]
    tags = [r for r in answer.refs if r.ref.startswith("refs/tags/") and r.status == "affected"]
    details = summary(answer)[1:]
    if is_guess(answer):
        details.insert(0, "The commit that brought the flaw in is a guess from the fix's code.")
    if unknown := answer.counts["unknown"]:
        details.append(f"Of {count(unknown, 'ref')} it is not known whether they are affected.")
    return {
        "schema_version": "1.7.0",
        "id": id_ or f"x_{name}-{answer.sha[:SHORT_ID]}",
        "modified": f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "summary": answer.subject[:120],
        **({"details": " ".join(details)} if details else {}),
        "affected": [
            {
                "ranges": [{"type": "GIT", "repo": answer.repository, "events": events}],
                "versions": [short_name(tag.ref) for tag in tags],
                "database_specific": {"introduced_evidence": answer.introduced[0].evidence},
            }
        ],
        "references": [{"type": "FIX", "url": answer.url}] if answer.url else [],
    }


def _runner_up(candidate: Candidate) -> Iterator[str]:
    yield f"Or else {candidate.sha[:SHORT_ID]}  {candidate.subject}"
    yield f"  It {'; '.join(candidate.reasons)}."


def _row(run: list[RefVerdict]) -> tuple[str, str]:
    names = short_name(run[0].ref)
    if len(run) > 1:
        names += f" ... {short_name(run[-1].ref)} ({len(run):,} refs)"
    return names, run[0].status
