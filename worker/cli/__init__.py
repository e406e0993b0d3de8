"""The command line. A command's module is loaded only when it runs, to keep `--help` quick."""

import gc
import io
import os
import signal
import sys
from pkgutil import resolve_name
from typing import NoReturn

import click

from worker.cli.output import delivered, say
from worker.errors import IngestError, UsageError
from worker.settings import foreign_celery_variables

INTERRUPTED = 130

# By the job that it is for: where each command is, and its line in the list.
GROUPS = {
    "Store": {
        "check": ("check:check", "Say what a host allows, and about what a crawl would cost."),
        "ingest": ("ingest:ingest", "Store commits, ranges or repositories, and wait for them."),
        "enqueue": ("enqueue:enqueue", "Queue targets for running workers."),
        "verify": ("verify:verify", "Compare a stored repository with its host."),
        "repo": ("repo:repo", "List, remove or rename stored repositories."),
        "people": ("people:people", "Say who is who: a mailmap of your own, and bots."),
    },
    "Ask": {
        "show": ("show:show", "Print one commit."),
        "log": ("log:log", "Print a range's commits, or its release notes."),
        "contains": ("contains:contains", "Say which refs have a change, lack it or reverted it."),
        "carried": ("carried:carried", "List the rolls that took a dependency's commit in or out."),
        "suspects": ("suspects:suspects", "Rank a range's commits as the cause of a failure."),
        "bisect": ("bisect:bisect", "Halve a range, and the commits inside its rolls."),
        "affected": ("affected:affected", "Say which refs have a flaw and lack its fix."),
        "search": ("search:search", "Find commits by the words of their messages."),
        "sql": ("sql:sql", "Run one read-only query on schema git."),
        "export": ("export:export", "Write a snapshot as Parquet or JSON Lines."),
        "feed": ("feed:feed", "Print new commits as JSON Lines."),
    },
    "Keep current": {
        "watch": ("watch:watch", "Keep repositories current."),
        "up": ("serving:up", "Run workers, a scheduler and `serve`."),
        "serve": ("serving:serve", "Serve the pages, the API and metrics, and take events."),
        "worker": ("processes:worker", "Run stages."),
        "scheduler": ("processes:scheduler", "Start due crawls, and send due or lost work again."),
    },
    "Operate": {
        "status": ("status:status", "Show what is queued, running, stored and failed."),
        "jobs": ("jobs:list_jobs", "List what people have asked for that is still open."),
        "cancel": ("jobs:cancel", "Stop work. What is stored stays."),
        "failures": ("failures:list_failures", "List failures with their causes."),
        "retry": ("retry:retry", "Replay failures."),
        "forget": ("failures:forget", "Take failures off the list without mending them."),
        "db": ("db:db", "Migrate, back up and restore, or keep the embedded servers up."),
    },
}
_COMMANDS = {name: entry for commands in GROUPS.values() for name, entry in commands.items()}


class _LazyGroup(click.Group):
    """Holds a placeholder for each command, which is enough to suggest it."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, placeholder, rest = super().resolve_command(ctx, args)
        return name, load(name) if name and placeholder else None, rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for job, commands in GROUPS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), c[1]) for name, c in commands.items()])


def load(name: str) -> click.Command:
    command: click.Command = resolve_name(f"{__name__}.{_COMMANDS[name][0]}")
    return command


@click.group(
    cls=_LazyGroup,
    commands=[click.Command(name) for name in _COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="gitiles-ingest", message="%(package)s %(version)s")
def cli() -> None:
    """Git history from Gitiles and other Git hosts into Postgres.

    With no GITILES_INGEST_DATABASE_URL, commands start a Postgres and a Redis of their own.

    \b
    Example:
      gitiles-ingest ingest https://go.googlesource.com/example
      gitiles-ingest sql "SELECT sha, subject FROM git.commits LIMIT 5"
    """


def main() -> NoReturn:
    # Imports and pages of records make many objects and few cycles, so collecting often is waste.
    gc.set_threshold(50_000)
    for name in foreign_celery_variables():
        del os.environ[name]
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` has it ignored
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with delivered():
            sys.exit(cli.main(prog_name="gitiles-ingest", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(INTERRUPTED)
    except IngestError as error:
        say(f"Error: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        gc.freeze()  # spares the collection at exit
