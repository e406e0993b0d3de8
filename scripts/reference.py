"""Writes the generated part of the reference's pages: .venv/bin/python -m scripts.reference"""

import inspect
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from worker import cli
from worker.settings import PREFIX, VARIABLES

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
MARK = "<!-- scripts/reference.py writes the rest. -->\n"

_SHARED_BY = 3  # commands, from which on an option is explained only once


def pages() -> dict[Path, str]:
    parts = {FOLDER / "commands.md": _commands(), FOLDER / "settings.md": _settings()}
    return {
        path: path.read_text().partition(MARK)[0] + "\n".join([MARK, *lines]) + "\n"
        for path, lines in parts.items()
    }


def _settings() -> Iterator[str]:
    for name, (default, meaning) in VARIABLES.items():
        yield f"- `{PREFIX}{name}{'=' * bool(default)}{default}`: {meaning}"


def _commands() -> Iterator[str]:
    jobs = {
        job: [leaf for name in names for leaf in _leaves(name, cli.load(name))]
        for job, names in cli.GROUPS.items()
    }
    uses = Counter(
        _explained(option)
        for commands in jobs.values()
        for _, command in commands
        for option in _options(command)
    )
    yield "## Shared options\n"
    yield from (line for line, number in uses.items() if line and number >= _SHARED_BY)
    for job, commands in jobs.items():
        yield f"\n## {job}"
        for name, command in commands:
            arguments = command.collect_usage_pieces(click.Context(command))[1:]
            yield f"\n### `{' '.join([name, *arguments])}`\n"
            text = " ".join(inspect.cleandoc(command.help or "").partition("\b")[0].split())
            own = [o for o in _options(command) if o.help and uses[_explained(o)] < _SHARED_BY]
            shared = [f"`{_flag(o)}`" for o in _options(command) if o not in own]
            yield text + f" Also: {', '.join(shared)}." * bool(shared) + "\n" * bool(own)
            yield from map(_explained, own)


def _leaves(name: str, command: click.Command) -> Iterator[tuple[str, click.Command]]:
    if isinstance(command, click.Group):
        yield from ((f"{name} {below}", each) for below, each in command.commands.items())
    else:
        yield name, command


def _options(command: click.Command) -> list[click.Option]:
    return [each for each in command.params if isinstance(each, click.Option) and not each.hidden]


def _flag(option: click.Option) -> str:
    flag = "/".join([option.opts[-1], *option.secondary_opts])
    if isinstance(option.type, click.Choice):
        return f"{flag} {'|'.join(option.type.choices)}"
    return flag


def _explained(option: click.Option) -> str:
    default = f" The default is `{option.default}`." * bool(option.show_default)
    value = f" {option.metavar}" * bool(option.metavar)
    return f"- `{_flag(option)}{value}`: {option.help}{default}" if option.help else ""


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
