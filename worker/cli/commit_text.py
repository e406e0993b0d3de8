"""One commit as lines of text, in which nothing from the commit can act on a terminal."""

from collections.abc import Iterator

from worker.query.commits import Details, Row
from worker.text import count, printable

_REFS_SHOWN = 20
_LINK_LABELS = {
    "revert": ("Reverts", "Reverted by"),
    "reland": ("Relands", "Relanded as"),
    "cherry-pick": ("Picked from", "Picked as"),
}


def lines(details: Details, *, all_refs: bool) -> Iterator[str]:
    for label, value in (*_facts(details), *_places(details, all_refs)):
        yield printable(f"{label:<12} {value}")
    yield ""
    message = details.commit["message"].replace("\r\n", "\n").removesuffix("\n")
    for line in message.split("\n"):
        yield printable(f"    {line}", keep="\t").rstrip(" ")
    yield ""
    yield from map(printable, _files(details))


def _facts(details: Details) -> Iterator[tuple[str, str]]:
    commit = details.commit
    yield "Commit", commit["sha"]
    for parent in commit["parents"]:
        yield "Parent", parent
    for role in ("author", "committer"):
        if (name := commit[f"{role}_name"]) is not None:
            yield role.title(), f"{name} <{commit[f'{role}_email']}>  {_time(commit, role)}"
    for position in details.positions:
        yield "Position", f"{position['ref']}@{{#{position['number']}}}"
    for bug in details.bugs:
        yield "Fixes" if bug["fixes"] else "Bug", bug["bug"]
    for link in details.links:
        subject = "(not stored)" if link["subject"] is None else link["subject"]
        yield _LINK_LABELS[link["kind"]][link["incoming"]], f"{link['sha']}  {subject}"


def _time(commit: Row, role: str) -> str:
    time, offset = commit[f"{role}_time"], commit[f"{role}_utc_offset"]
    if time is None:
        return "(time unknown)"
    if offset is None:
        return f"{time} UTC{'' if commit['times_exact'] else ' (assumed)'}"
    hours, minutes = divmod(abs(offset), 60)
    return f"{time} {'-' if offset < 0 else '+'}{hours:02}{minutes:02}"


def _places(details: Details, all_refs: bool) -> Iterator[tuple[str, str]]:
    for holder in details.holders:
        yield "Repository", holder["url"]
        shown = holder["names"] if all_refs else holder["names"][:_REFS_SHOWN]
        for name in shown:
            yield "In ref", name
        if more := len(holder["names"]) - len(shown):
            yield "", f"... and {count(more, 'more ref')}, which --all-refs lists"
        if holder["missing"]:
            yield "", f"Other refs may contain it: commit {holder['missing']} is not stored."


def _files(details: Details) -> Iterator[str]:
    commit, files = details.commit, details.files
    if commit["is_merge"] and not files:
        yield "A merge. `ingest --patches` stores what it changed against its first parent."
    elif not (commit["is_merge"] or commit["files_known"]):
        yield "Its files are not known. Ingest its URL to complete it."
    else:
        against = " against the first parent" if commit["is_merge"] else ""
        yield f"{count(len(files), 'file')} changed{against}"
    for file in files:
        source = f"{file['old_path']} -> " if file["change"] in ("rename", "copy") else ""
        added, deleted = file["lines_added"], file["lines_deleted"]
        counts = "" if added is None else f"  +{added} -{deleted}"
        yield f"  {file['change']:<6}  {source}{file['path']}{counts}"
