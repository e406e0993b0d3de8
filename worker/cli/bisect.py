"""The `bisect` command."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator

import click
from msgspec.structs import replace

from worker.cli import asking, options
from worker.cli.asking import Asking
from worker.cli.output import say
from worker.errors import PermanentError
from worker.questions import resolve
from worker.questions.bisect import Bisection, Question, Test
from worker.questions.bisect.search import Verdict
from worker.render import bisect as render
from worker.text import command_line, printable

_SKIP = 125
_NOT_RUN = 126  # from here on a status is the shell's, or a signal's


@asking.question()
@asking.a_range
@click.option("--good", multiple=True, metavar="ID", help="A build that passed; repeatable.")
@click.option("--bad", multiple=True, metavar="ID", help="A build that failed; repeatable.")
@click.option(
    "--skip", multiple=True, metavar="ID", help="A build, or A..B, that cannot be tested."
)
@asking.no_deps
@click.option("--run", metavar="COMMAND", help="Test each build with this shell command.")
def bisect(
    how: Asking,
    text: str,
    repo: str | None,
    good: tuple[str, ...],
    bad: tuple[str, ...],
    skip: tuple[str, ...],
    no_deps: bool,
    run: str | None,
) -> None:
    """Print the next build to test between a good commit and a bad one, or the culprit.

    RANGE is a range's URL, or GOOD..BAD with --repo. The commits inside its rolls are halved with
    its own. Nothing is remembered: give all the marks each time.

    COMMAND exits with 0 for good, 125 to skip, and 1 to 124 for bad; any other status stops the
    search. It checks the build out itself, from BISECT_SHA and BISECT_PINS (a line of `ID PATH` for
    each pin to override), or by running BISECT_CHECKOUT.

    \b
    Examples:
      gitiles-ingest bisect v1..v2 --repo app --good 5ddc382124 --bad a0b9305b0c+2f2f956846
      gitiles-ingest bisect v1..v2 --repo app --run 'sh -ec "$BISECT_CHECKOUT" && make test'
    """
    target = resolve.range_in(text, repo, options.url_of)
    question = Question(target.repository, target.old, target.new, good, bad, skip, not no_deps)
    if run is not None:
        question = _drive(how, question, run)
    how.ask(question, render.lines, notes=lambda answer: _hints(question, answer), gap=_gap)


def _drive(how: Asking, question: Question, command: str) -> Question:
    """Returns the question with the marks that settle it."""
    while True:
        asked = how.get(question)
        if asked.problem:
            raise PermanentError(asked.problem)
        answer = asked.answer
        # By their IDs, so that a push during the search moves neither end.
        question = replace(question, old=answer.old_sha, new=answer.new_sha)
        if not answer.test:
            return question
        say(f"{render.progress(answer)} Testing {answer.test.id}.")
        try:
            verdict = _verdict(command, answer.test)
        except (PermanentError, KeyboardInterrupt):
            say(f"To go on from here: {_command_line(question)} --run {shlex.quote(command)}")
            raise
        say(f"{answer.test.id}: {verdict}")
        question = replace(question, **{verdict: (*getattr(question, verdict), answer.test.id)})


def _verdict(command: str, test: Test) -> Verdict:
    build = {
        "BISECT_ID": test.id,
        "BISECT_SHA": test.sha,
        "BISECT_PINS": "\n".join(f"{sha} {printable(path)}" for path, sha in test.pins.items()),
        "BISECT_CHECKOUT": "\n".join(test.commands),
        "BISECT_EDITS": "\n".join(map(printable, test.edits)),
    }
    # Standard output is kept for the answer.
    status = subprocess.run(
        command, shell=True, env=os.environ | build, stdout=sys.stderr
    ).returncode
    if not 0 <= status < _NOT_RUN:
        cause = f"exited with {status}" if status > 0 else f"was killed by signal {-status}"
        cause += ", so the shell could not run it" * (status in (_NOT_RUN, _NOT_RUN + 1))
        raise PermanentError(f"The command {cause}. A build that fails must exit with 1 to 124.")
    return "skip" if status == _SKIP else "bad" if status else "good"


def _hints(question: Question, answer: Bisection) -> Iterator[str]:
    if answer.test:
        yield f"Then ask again, with --good, --bad or --skip {answer.test.id} added."
    elif bool(question.good) != bool(question.bad):
        end, verdict = (answer.old, "pass") if question.bad else (answer.new, "fail")
        yield f"Note: every test had the same result. Check that {end} does {verdict}."


def _gap(answer: Bisection) -> str | None:
    return "Test one of the skipped builds to tell them apart." if answer.candidates else None


def _command_line(question: Question) -> str:
    words = ["bisect", f"{question.repository}/+log/{question.old}..{question.new}"]
    words += [f"--{v}={id_}" for v in ("good", "bad", "skip") for id_ in getattr(question, v)]
    return command_line(*words, *["--no-deps"] * (not question.deps))
