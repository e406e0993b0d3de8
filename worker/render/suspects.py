"""Suspects in words, as plain text or as Markdown. Text from commits stays text in both."""

from collections.abc import Callable, Iterator
from functools import partial

from worker.questions.suspects import Suspect, Suspects
from worker.render import log
from worker.text import SHORT_ID, count, markdown, printable

_NAMED = 5


def summary(answer: Suspects) -> str:
    commits = count(answer.commits, "commit") + f" in {', '.join(answer.paths)}" * bool(
        answer.paths
    )
    if not answer.commits:
        return f"The range has {commits}."
    if answer.ranked_by == "size":
        return f"With no failure to go by, its {commits} are ranked by the files of code changed."
    if not answer.matched:
        return f"Nothing in the failure matches any of the {commits}. `bisect` needs no match."
    shown = f"; these are the first {len(answer.suspects):,}" * (
        answer.matched > len(answer.suspects)
    )
    weak = " No match is strong, so the order says little." * answer.is_weak
    return f"The failure matches {answer.matched:,} of {commits}{shown}.{weak}"


def remarks(answer: Suspects) -> list[str]:
    found = log.near(answer.near_paths)
    if unopened := [one.path for one in answer.dependencies if one.failed]:
        more = f" and {len(unopened) - _NAMED:,} more" * (len(unopened) > _NAMED)
        found.append(f"Not searched: {', '.join(unopened[:_NAMED])}{more}, which did not open.")
    if answer.unread:
        found.append(f"The order may change: it lacks {answer.unread} of the patches and files.")
    return found


def as_text(answer: Suspects) -> Iterator[str]:
    yield printable(summary(answer))
    for number, suspect in enumerate(answer.suspects, 1):
        author = f"  ({suspect.author_name})" * bool(suspect.author_name)
        yield from [""] * (number == 1)
        yield printable(f"{number:>2}. {suspect.sha[:SHORT_ID]}  {suspect.subject}{author}")
        yield printable(f"    {'; '.join(suspect.reasons)}")
        if fate := _fate(answer, suspect, printable, lambda _, sha: sha[:SHORT_ID]):
            yield f"    {fate}"
    if found := remarks(answer):
        yield from ("", *map(printable, found))


def as_markdown(answer: Suspects) -> Iterator[str]:
    address = log.range_url(answer.no_gitiles, answer.repository, answer.old_sha, answer.new_sha)
    commit = partial(log.commit_link, answer.no_gitiles)
    span = log.link(f"{answer.old}..{answer.new}", address)
    yield f"Suspects in {span}. {markdown(summary(answer))}"
    for number, suspect in enumerate(answer.suspects, 1):
        author = f" ({suspect.author_name})" * bool(suspect.author_name)
        title = markdown(f"{suspect.subject}{author}")
        indent = " " * len(f"{number}. ")
        yield from [""] * (number == 1)
        yield f"{number}. {commit(suspect.repository, suspect.sha)} {title}"
        yield f"{indent}- {markdown('; '.join(suspect.reasons))}"
        if fate := _fate(answer, suspect, markdown, commit):
            yield f"{indent}- {fate}"
    for remark in remarks(answer):
        yield from ("", markdown(remark))


def _fate(
    answer: Suspects,
    suspect: Suspect,
    text: Callable[[str], str],
    commit: Callable[[str, str], str],
) -> str:
    """Where it came from, and what has become of it."""
    parts = []
    if suspect.dependency:
        parts.append(f"{'taken out of' if suspect.removed else 'in'} {text(suspect.dependency)}")
    if suspect.rolls:
        parts.append(f"the roll to revert is {commit(answer.repository, suspect.rolls[0])}")
    if suspect.reverted_by:
        when = "after" if suspect.reverted_later else "within"
        parts.append(
            f"reverted {when} the range by {commit(suspect.repository, suspect.reverted_by)}"
        )
    elif suspect.net is False:
        parts.append("no part of the range's net change")
    return "; ".join(parts)
