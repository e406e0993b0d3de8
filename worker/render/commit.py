"""One commit as lines of text, in which nothing from the commit can act on a terminal."""

from collections.abc import Iterator

from worker.query.commits import File, Person, Pin
from worker.questions.commit import Details, Place
from worker.questions.contains import Story
from worker.text import SHORT_ID, command_line, count, printable

_REFS_SHOWN = 20
_GITLINK = "160000"
_LINK_LABELS = {
    "revert": ("Reverts", "Reverted by"),
    "reland": ("Relands", "Relanded as"),
    "cherry-pick": ("Picked from", "Picked as"),
}


def lines(commit: Details, *, all_refs: bool) -> Iterator[str]:
    places = [fact for place in commit.places for fact in _place(place, all_refs)]
    for label, value in (*_facts(commit), *places):
        yield printable(f"{label:<12} {value}")
    yield ""
    message = commit.message.replace("\r\n", "\n").removesuffix("\n")
    for line in message.split("\n"):
        yield printable(f"    {line}", keep="\t").rstrip(" ")
    yield ""
    yield from map(printable, _files(commit))
    yield from map(printable, _pins([pin for pin in commit.pins or () if not pin.failed]))


def story_lines(story: Story) -> Iterator[str]:
    for member in story.members:
        tie = f" of {member.of_sha[:SHORT_ID]} ({member.evidence})" if member.of_sha else ""
        date, role = (member.committed_at or "").partition("T")[0], story.called(member)
        yield printable(f"{member.sha[:SHORT_ID]}  {date:<10}  {role}{tie}  {member.subject}")


def _facts(commit: Details) -> Iterator[tuple[str, str]]:
    yield "Commit", commit.sha
    for parent in commit.parents:
        yield "Parent", parent
    for role, person in (("Author", commit.author), ("Committer", commit.committer)):
        if person:
            yield role, f"{person.name} <{person.email}>  {_time(person, commit.times_exact)}"
    for position in commit.positions:
        yield "Position", f"{position.ref}@{{#{position.number}}}"
    for bug in commit.bugs:
        yield "Fixes" if bug.fixes else "Bug", bug.bug
    for link in commit.links:
        subject = "(not stored)" if link.subject is None else link.subject
        yield _LINK_LABELS[link.kind][link.incoming], f"{link.sha}  {subject}"


def _time(person: Person, exact: bool) -> str:
    if (time := person.shown_time()) is None:
        return "(time unknown)"
    return time if exact or person.utc_offset is not None else f"{time} (assumed)"


def _place(place: Place, all_refs: bool) -> Iterator[tuple[str, str]]:
    yield "Repository", place.repository
    shown = place.refs if all_refs else place.refs[:_REFS_SHOWN]
    for name in shown:
        yield "In ref", name
    if more := len(place.refs) - len(shown):
        yield "", f"... and {count(more, 'more ref')}, which --all-refs lists"
    if place.missing:
        yield "", f"Other refs may contain it: commit {place.missing} is not stored."
    for story in place.stories:
        if len(story.members) > 1:
            for number, line in enumerate(story_lines(story)):
                yield "" if number else "Story", line


def _files(commit: Details) -> Iterator[str]:
    is_merge = len(commit.parents) > 1
    if is_merge and commit.places:
        brought = f"{commit.places[0].repository}/+log/{commit.parents[0]}..{commit.sha}"
        yield f"A merge. For the commits that it brought: {command_line('log', brought)}"
    if is_merge and not commit.changes_known:
        yield "What it changed has not been fetched."
    elif not commit.changes_known:
        yield "Its files are not known. Ingest its URL to complete it."
    else:
        against = " against the first parent" if is_merge else ""
        yield f"{count(len(commit.files), 'file')} changed{against}"
    for file in commit.files:
        source = f"{file.old_path} -> " if file.change in ("rename", "copy") else ""
        yield f"  {file.change:<6}  {source}{file.path}{_amount(file)}"


def _pins(pins: list[Pin]) -> Iterator[str]:
    if pins:
        yield from ("", count(len(pins), "pin"))
    for pin in pins:
        name = (pin.revision or "").removeprefix("refs/tags/")
        remarks = [name] * (not (pin.sha or "").startswith(name)) + [pin.problem or ""]
        remark = "; ".join(filter(None, remarks))
        line = f"  {(pin.sha or '-')[:SHORT_ID]:<{SHORT_ID}}  {pin.path}  {pin.url or '(no URL)'}"
        yield line + f"  ({remark})" * bool(remark)


def _amount(file: File) -> str:
    sides = (file.old_mode, file.old_id), (file.new_mode, file.new_id)
    if pins := [sha or "" for mode, sha in sides if mode == _GITLINK]:
        return f"  {'..'.join(pins)}"
    return "" if file.lines_added is None else f"  +{file.lines_added} -{file.lines_deleted}"
