"""The `affected` command."""

import json
from collections.abc import Iterable

import click

from worker.cli import asking, options
from worker.cli.asking import Asking
from worker.errors import UsageError
from worker.questions.affected import Affected, Question
from worker.render import affected as render


@asking.question("osv")
@click.argument("text", metavar="FIX")
@options.repo
@click.option(
    "--introduced", multiple=True, metavar="COMMIT", help="What brought the flaw in; repeatable."
)
@options.refs
@click.option("--all-refs", is_flag=True, help="List every ref, however many.")
@click.option("--id", "id_", metavar="ID", help="The OSV record's ID, such as CVE-2026-12345.")
def affected(
    how: Asking,
    text: str,
    repo: str | None,
    introduced: tuple[str, ...],
    refs: tuple[str, ...],
    all_refs: bool,
    id_: str | None,
) -> None:
    """Find the commit that brought a flaw in, and the refs that have the flaw and lack its fix.

    FIX is anything that `show` takes. The cause is the commit that --introduced gives, or that the
    fix's message names, or else a guess from the history of the lines that it changes. Picks,
    reverts and relands of both count. The repository is crawled first, as for `contains`.

    \b
    Examples:
      gitiles-ingest affected https://boringssl.googlesource.com/boringssl/+/580f428ff
      gitiles-ingest affected 580f428ff --introduced 763ee6408c --format osv --id CVE-2026-12345
    """
    if id_ and how.form != "osv":
        raise UsageError("--id names an OSV record. Add --format osv.")
    repository, fix = how.commit(text, repo)
    causes = tuple(how.commit(cause, repository)[1] for cause in introduced)

    def lines(answer: Affected) -> Iterable[str]:
        if how.form == "osv":
            return [json.dumps(render.as_osv(answer, id_), indent=2)]
        return render.lines(answer, every_ref=all_refs or bool(refs))

    how.ask(Question(repository, fix, causes, refs), lines, notes=_hints, gap=_gap)


def _hints(answer: Affected) -> list[str]:
    hint = "Read the guess before you rely on it. --introduced COMMIT answers for another."
    return [hint] * render.is_guess(answer)


def _gap(answer: Affected) -> str | None:
    return None if answer.introduced else "The commit that brought the flaw in is not known."
