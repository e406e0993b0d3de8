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

# Where each command is, and its line in the list.
_COMMANDS = {
    "cancel": ("jobs:cancel", "Stop work. What is stored stays."),
    "carried": ("carried:carried", "List the rolls that brought a dependency's commit in or out."),
    "check": ("check:check", "Say what a host allows, and about what a crawl would cost."),
    "contains": ("contains:contains", "Say which refs have a change, lack it or have reverted it."),
    "db": ("db:db", "Upgrade the schema, back up and restore, or keep the embedded servers up."),
    "enqueue": ("enqueue:enqueue", "Queue targets for running workers."),
    "export": ("export:export", "Write a snapshot as Parquet or JSON Lines."),
    "failures": ("failures:list_failures", "List failures with their causes."),
    "feed": ("feed:feed", "Print new commits as JSON Lines."),
    "forget": ("failures:forget", "Take failures off the list without mending them."),
    "ingest": ("ingest:ingest", "Store commits, ranges or repositories, and wait for them."),
    "jobs": ("jobs:list_jobs", "List what people have asked for that is still open."),
    "log": ("log:log", "Print a range's commits, or its release notes."),
    "people": ("people:people", "Say who is who: a mailmap of your own, and bots."),
    "repo": ("repo:repo", "List, remove or rename stored repositories."),
    "retry": ("retry:retry", "Replay failures."),
    "scheduler": ("processes:scheduler", "Start due crawls, and send due or lost work again."),
    "search": ("search:search", "Find commits by the words of their messages."),
    "serve": ("serving:serve", "Serve the pages, the API and metrics, and take events."),
    "show": ("show:show", "Print one commit."),
    "sql": ("sql:sql", "Run one read-only query on schema git."),
    "status": ("status:status", "Show what is queued, running, stored and failed."),
    "up": ("serving:up", "Run workers, a scheduler and `serve`."),
    "verify": ("verify:verify", "Compare a stored repository with its host."),
    "watch": ("watch:watch", "Keep repositories current."),
    "worker": ("processes:worker", "Run stages."),
}


class _LazyGroup(click.Group):
    """Holds a placeholder for each command, which is enough to list it or to suggest it."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, placeholder, rest = super().resolve_command(ctx, args)
        return name, load(name) if name and placeholder else None, rest


def load(name: str) -> click.Command:
    command: click.Command = resolve_name(f"{__name__}.{_COMMANDS[name][0]}")
    return command


@click.group(
    cls=_LazyGroup,
    commands=[click.Command(name, short_help=line) for name, (_, line) in _COMMANDS.items()],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="gitiles-ingest", message="%(package)s %(version)s")
def cli() -> None:
    """Git history from Gitiles hosts into Postgres, without a clone.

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
