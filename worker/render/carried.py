"""The rolls of a dependency's commit, as text."""

from collections.abc import Iterator

from worker.questions.carried import Carried
from worker.text import SHORT_ID, printable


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
