"""The rolls of a dependency's commit, as text."""

from collections.abc import Iterator

from worker.questions.carried import Carried
from worker.text import SHORT_ID, count, printable

_GAPS_SHOWN = 5


def lines(answer: Carried) -> Iterator[str]:
    sha = answer.sha[:SHORT_ID]
    for roll in answer.rolls:
        yield printable(
            f"{roll.sha[:SHORT_ID]}  {'in ' if roll.added else 'out'}  "
            f"{(roll.committed_at or '').partition('T')[0]}  {roll.dependency}  {roll.subject}"
        )
    if answer.rolls or answer.problem:
        return
    if answer.is_dependency:
        yield f"No roll has brought {sha} into {answer.repository}."
    else:
        yield f"No dependency of {answer.repository} is a repository that holds {sha}."
        yield "If one is the same project at another URL, give the commit by that URL."


def doubt(answer: Carried) -> str | None:
    if answer.gaps and answer.is_dependency:  # the notes give their causes
        versions = count(sum(gap.versions for gap in answer.gaps), "version")
        return f"The list may be wrong or short: {versions} of the pins could not be looked into."
    return answer.problem and f"The answer may be wrong: {answer.problem}"


def notes(answer: Carried) -> Iterator[str]:
    """What the answer does not rest on."""
    if answer.unread:
        yield (
            f"Note: --quick did not read {answer.unread:,} of {count(answer.versions, 'version')} "
            "of the pins. A roll out and back in among those would be missed."
        )
    for gap in answer.gaps[:_GAPS_SHOWN]:
        ends = " to ".join(dict.fromkeys((gap.first[:SHORT_ID], gap.last[:SHORT_ID])))
        yield printable(
            f"Note: {count(gap.versions, 'version')} of the pins ({ends}) could not be looked "
            f"into, and may have the commit or lack it: {gap.cause}"
        )
    if more := len(answer.gaps[_GAPS_SHOWN:]):
        yield f"Note: --json lists {count(more, 'more such gap')}."
