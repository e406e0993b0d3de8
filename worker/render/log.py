"""A log in words, as plain text or as Markdown. Text from commits stays text in both."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Literal
from urllib.parse import quote, urlsplit

import msgspec

from worker import versions
from worker.questions.log import Dependency, Log, LogEntry
from worker.targets import is_id, pages
from worker.text import SHORT_ID, command_line, count, markdown, printable

Grouping = Literal["bug", "directory"]

_UNGROUPED = {"bug": "No bug", "directory": "No directory"}
_STARTS_A_BLOCK = re.compile(r"^(?:[0-9]+(?=[.)](?: |$))|(?=[#+-]))")  # a heading, or another list


def groups(log: Log, grouping: Grouping | None) -> list[tuple[str | None, list[LogEntry]]]:
    """A commit is under each of its bugs. Those with no bug, or no files, come last under None."""
    found: defaultdict[str | None, list[LogEntry]] = defaultdict(list)
    for entry in filter(lambda entry: entry.sha, log.entries):
        for key in _keys(entry, grouping) or [None]:
            found[key].append(entry)
    return sorted(found.items(), key=lambda group: (not group[0], versions.order(group[0] or "")))


def _keys(entry: LogEntry, grouping: Grouping | None) -> list[str | None]:
    if grouping == "directory" and entry.directory is not None:
        folder = f"{entry.dependency}/{entry.directory}" if entry.dependency else entry.directory
        return [folder or "./"]
    return [*entry.bugs] if grouping == "bug" else []


def summary(log: Log) -> str:
    commits = [entry for entry in log.entries if entry.sha]
    words = count(len(commits), "commit") + " of net change" * log.net
    if log.paths:
        words += f" in {', '.join(log.paths)}"
    if reverted := sum(entry.reverted_by is not None for entry in commits):
        words += f", {reverted:,} of them reverted"
    if rolled := sum(entry.dependency is not None for entry in commits):
        words += f", {rolled:,} of them in dependencies"
    return words


def swapped(log: Log) -> str:
    """What to say of a backwards range."""
    command = command_line("log", f"{log.repository}/+log/{quote(f'{log.new}..{log.old}')}")
    return f"The range is backwards: {log.new} is the older end. Swapped, it is: {command}"


def near(paths: list[str]) -> list[str]:
    return [f"A path matches nothing. The range does change: {', '.join(paths)}"] * bool(paths)


def unconfirmed(log: Log) -> Iterator[str]:
    if log.unread_merges:
        merges = count(log.unread_merges, "merge")
        yield f"The changes of {merges} are not fetched, so a merge may be missing from the list."
    if log.unchecked:
        commits = count(log.unchecked, "commit")
        yield f"The files of {log.old} were not read, and may show that it has {commits} of these."


def gap(dependencies: list[Dependency]) -> str | None:
    failed = [dependency.path for dependency in dependencies if dependency.failed]
    if failed == ["."]:
        return "The list may not be whole: its pins have not been read."
    if failed:
        return f"The list is not whole: {len(failed):,} of its dependencies did not open."
    return None


def as_json(log: Log, grouping: Grouping | None = None) -> object:
    document = msgspec.to_builtins(log)
    if grouping:
        document["groups"] = [
            {grouping: key, "commits": [entry.sha for entry in entries]}
            for key, entries in groups(log, grouping)
        ]
    return document


def as_text(log: Log, grouping: Grouping | None = None) -> Iterator[str]:
    for number, (key, entries) in enumerate(groups(log, grouping)):
        if grouping:
            yield from [""] * bool(number)
            yield printable(key or _UNGROUPED[grouping])
        for dependency, section in _sections(log, entries):
            indent = "  " * bool(grouping)
            if dependency:
                yield from [""] * (not grouping)
                yield printable(
                    f"{indent}{dependency.path} {_pins(dependency)}{_rolls(dependency)}"
                )
                indent += "  "
            yield from (printable(indent + _text_line(entry)) for entry in section)
    if remarks := _remarks(log):
        yield from ("", *map(printable, remarks))


def _sections(
    log: Log, entries: list[LogEntry]
) -> Iterator[tuple[Dependency | None, list[LogEntry]]]:
    """The range's own commits, and then each dependency's."""
    opened = {dependency.path: dependency for dependency in log.dependencies if dependency.opened}
    for path, section in groupby(entries, lambda entry: entry.dependency):
        yield opened.get(path or ""), list(section)


def _pins(dependency: Dependency) -> str:
    pins = (dependency.old or "", dependency.new or "")
    return "..".join(
        pin[:SHORT_ID] if is_id(pin) else pin.removeprefix("refs/tags/") for pin in pins
    )


def _rolls(dependency: Dependency) -> str:
    return f", in {count(dependency.rolls, 'roll')}" * bool(dependency.rolls)


def causes(log: Log) -> dict[tuple[bool, str], list[str]]:
    """The paths that have no commits to show, by whether they failed and why. Failures go last."""
    paths = defaultdict(list)
    for dependency in sorted(log.dependencies, key=lambda dependency: dependency.failed):
        if dependency.problem:
            paths[dependency.failed, dependency.problem].append(dependency.path)
    return paths


def _remarks(log: Log) -> list[str]:
    return [f"Not expanded: {', '.join(paths)} ({why})" for (_, why), paths in causes(log).items()]


def _text_line(entry: LogEntry) -> str:
    day = (entry.committed_at or "").partition("T")[0]
    mark = f"[reverted by {entry.reverted_by[:SHORT_ID]}] " if entry.reverted_by else ""
    mark = "[removed] " * bool(entry.removed) + mark
    author = f"  ({entry.author_name})" if entry.author_name else ""
    if entry.rolled_by:
        author += f"  [roll {entry.rolled_by[:SHORT_ID]}]"
    return f"{(entry.sha or '')[:SHORT_ID]}  {day:<10}  {mark}{entry.subject}{author}"


def as_markdown(log: Log, grouping: Grouping | None = None) -> Iterator[str]:
    address = range_url(log.no_gitiles, log.repository, log.old_sha, log.new_sha)
    warning = f" **{words}**" if (words := gap(log.dependencies)) else ""
    yield f"{link(f'{log.old}..{log.new}', address)}: {markdown(summary(log))}.{warning}"
    if log.backwards:
        yield from ("", markdown(swapped(log)))
    for key, entries in groups(log, grouping):
        if grouping:
            url = bug_url(log.repository, key) if key and grouping == "bug" else None
            yield from ("", f"### {link(key or _UNGROUPED[grouping], url)}")
        yield ""
        for dependency, section in _sections(log, entries):
            if dependency:
                ends = dependency.old_sha, dependency.new_sha
                address = range_url(log.no_gitiles, section[0].repository, *ends)
                pins = link(_pins(dependency), address)
                path = _STARTS_A_BLOCK.sub(r"\g<0>\\", markdown(dependency.path).lstrip(" "))
                yield f"- {path} {pins}{_rolls(dependency)}"
            parent = (dependency and dependency.parent_url) or log.repository
            for entry in section:
                yield "  " * bool(dependency) + _markdown_line(log, entry, parent)
    for remark in _remarks(log):
        yield from ("", markdown(remark))


def _markdown_line(log: Log, entry: LogEntry, parent: str) -> str:
    commit = partial(commit_link, log.no_gitiles)
    line = f"- {commit(entry.repository, entry.sha or '')} {markdown(entry.subject or '')}"
    if entry.author_name:
        line += f" ({markdown(entry.author_name)})"
    if entry.rolled_by:
        line += f", in the roll {commit(parent, entry.rolled_by)}"
    if entry.removed:
        line += " **removed**"
    if entry.reverted_by:
        line += f" **reverted by {commit(entry.repository, entry.reverted_by)}**"
    return line


def commit_link(no_gitiles: list[str], repository: str | None, sha: str) -> str:
    page, code = pages.link(repository or "", "commit", sha, "", no_gitiles), f"`{sha[:SHORT_ID]}`"
    return f"[{code}]({quote(page.url, safe=':/+%[]')})" if page else code


def range_url(
    no_gitiles: list[str], repository: str | None, old: str | None, new: str | None
) -> str | None:
    page = pages.link(repository or "", "range", f"{old}..{new}", "", no_gitiles)
    return page.url if page else None


def link(text: str, url: str | None) -> str:
    return f"[{markdown(text)}]({quote(url, safe=':/+%[]')})" if url else markdown(text)


def bug_url(repository: str, key: str) -> str | None:
    """Only where the key and the repository's host leave no doubt of the tracker."""
    host = urlsplit(repository).hostname or ""
    if github := re.fullmatch(r"([\w-]+/\w[\w.-]*)#([0-9]+)", key):
        return f"https://github.com/{github[1]}/issues/{github[2]}"
    if re.fullmatch("[0-9]{8,}", key) and host.endswith(".googlesource.com"):
        return f"https://issuetracker.google.com/issues/{key}"
    if re.fullmatch("CVE-[0-9]+-[0-9]+", key):
        return f"https://www.cve.org/CVERecord?id={key}"
    if re.fullmatch("GHSA(-[0-9a-z]{4}){3}", key):
        return f"https://github.com/advisories/{key}"
    if re.fullmatch("T[0-9]+", key) and host.endswith(".wikimedia.org"):
        return f"https://phabricator.wikimedia.org/{key}"
    return None
