"""The `people` commands."""

from typing import BinaryIO

import click
import msgspec

from worker import limits
from worker.cli import options
from worker.cli.output import print_json, print_lines, print_table, say
from worker.control import people as control
from worker.query.reading import reading
from worker.runtime import services
from worker.text import count

_LINES_NAMED = 10


def _pattern(text: str) -> str:
    pattern = text.strip()
    if not (pattern.isprintable() and 0 < len(pattern) <= limits.ADDRESS_CHARACTERS):
        raise ValueError("give a name or an address, in which * stands for anything.")
    if "<" in pattern:
        raise ValueError("give either the name or the address, without < and >.")
    return pattern


_patterns = click.argument("patterns", nargs=-1, required=True, type=_pattern, metavar="PATTERN...")


@click.group()
def people() -> None:
    """Say who is who, for git.commit_people. Changes apply at once, to all that is stored.

    \b
    Example:
      gitiles-ingest people import team.mailmap
    """


@people.command("import")
@click.argument("file", type=click.File("rb"))
def import_(file: BinaryIO) -> None:
    """Use a mailmap of your own for all repositories, in place of the one imported before.

    \b
    Example:
      gitiles-ingest people import team.mailmap
    """
    own = control.read_mailmap(file)
    with services.connect() as running, running.database.transaction() as tx:
        before = control.use_mailmap(tx, own)
    if own.ignored:
        numbers = ", ".join(map(str, own.ignored[:_LINES_NAMED]))
        more = ", …" * (len(own.ignored) > _LINES_NAMED)
        say(f"Note: ignored {count(len(own.ignored), 'line')} with no <address>: {numbers}{more}")
    replaced = f", in place of {before:,}" * bool(before)
    print_lines(f"Your mailmap has {count(len(own.entries), 'mapping')}{replaced}.")


@people.command()
@_patterns
def bot(patterns: tuple[str, ...]) -> None:
    """Count whoever has such a name or address as a bot. A * stands for anything.

    \b
    Example:
      gitiles-ingest people bot 'ci-*@example.org' 'Release Train'
    """
    with services.connect() as running, running.database.transaction() as tx:
        control.mark(tx, patterns, is_bot=True)
    print_lines(*(f"A bot: {pattern}" for pattern in patterns))


@people.command()
@_patterns
def human(patterns: tuple[str, ...]) -> None:
    """Never count whoever has such a name or address as a bot.

    \b
    Example:
      gitiles-ingest people human j.bot@example.org
    """
    with services.connect() as running, running.database.transaction() as tx:
        control.mark(tx, patterns, is_bot=False)
    print_lines(*(f"Not a bot: {pattern}" for pattern in patterns))


@people.command()
@_patterns
def unmark(patterns: tuple[str, ...]) -> None:
    """Take back a pattern given to `people bot` or `people human`.

    \b
    Example:
      gitiles-ingest people unmark 'Release Train'
    """
    with services.connect() as running, running.database.transaction() as tx:
        control.unmark(tx, patterns)
    print_lines(*(f"Taken back: {pattern}" for pattern in patterns))


@people.command()
@options.as_json
def rules(as_json: bool) -> None:
    """List the mailmaps in effect, and your patterns.

    \b
    Example:
      gitiles-ingest people rules
    """
    with services.connect() as running, reading(running.database) as tx:
        found = control.rules(tx)
    rows = [
        *(
            ("mailmap", f"{one.repository or 'your own'} ({count(one.entries, 'mapping')})")
            for one in found.mailmaps
        ),
        *(("problem", one.problem) for one in found.mailmaps if one.problem),
        *(("bot", pattern) for pattern in found.bots),
        *(("human", pattern) for pattern in found.humans),
    ]
    if as_json:
        print_json(msgspec.to_builtins(found))
    elif rows:
        print_table(["rule", "what"], rows)
    else:
        say("There is no mailmap and no pattern. Add one: gitiles-ingest people import FILE")
