"""A bisection's next build or its end, as text."""

from collections.abc import Iterator

from worker.questions.bisect import Bisection, Culprit, Test
from worker.text import SHORT_ID, count, printable


def lines(answer: Bisection) -> Iterator[str]:
    yield from map(printable, _test(answer, answer.test) if answer.test else _end(answer))
    yield from map(printable, remarks(answer))


def progress(answer: Bisection) -> str:
    return f"{count(answer.remaining, 'commit')} left, about {count(answer.steps, 'test')}."


def remarks(answer: Bisection) -> list[str]:
    if answer.test and answer.test.edits:
        return [f"No command moves {', '.join(answer.test.edits)}: edit the file that pins it."]
    if answer.culprit and (paths := answer.culprit.unopened):
        return [
            f"It also moves {', '.join(paths)}, whose commits were not tried one by one. "
            "`log --deps` from its parent lists them, or says why it cannot."
        ]
    return []


def _test(answer: Bisection, test: Test) -> Iterator[str]:
    yield f"{progress(answer)} Test {test.id}:"
    rows = [(test.sha, "the top repository"), *((sha, path) for path, sha in test.pins.items())]
    for number, (sha, place) in enumerate(rows, 1):
        subject = f"  {test.subject}" if number == len(rows) and test.subject else ""
        yield f"  {sha[:SHORT_ID]}  in {place}{subject}"
    yield from ("", *test.commands)


def _end(answer: Bisection) -> Iterator[str]:
    if culprit := answer.culprit:
        yield "The cause is that this commit was taken out:" if culprit.removed else "The culprit:"
        yield _commit(culprit)
        yield f"  {culprit.url or culprit.repository}"
    else:
        yield f"Skipped builds hide the culprit. It is one of {answer.remaining:,}:"
        yield from (_commit(each) + "  [removed]" * each.removed for each in answer.candidates)
        if rest := answer.remaining - len(answer.candidates):
            yield f"  and {rest:,} older"


def _commit(commit: Culprit) -> str:
    line = f"  {commit.sha[:SHORT_ID]}  {commit.subject}"
    line += f"  ({commit.author_name})" * bool(commit.author_name)
    rolls = " > ".join(sha[:SHORT_ID] for sha in commit.rolls)
    return line + f"  [in {commit.dependency}, roll {rolls}]" * bool(rolls)
