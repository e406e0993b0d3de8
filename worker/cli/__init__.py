"""The command line. Its modules import the rest inside each command, to keep `--help` quick."""

import gc
import io
import os
import signal
import sys
from typing import NoReturn

import click

from worker.cli import db, feed, ingest, processes, serving, show, sql, status, verify, watch
from worker.cli.output import say
from worker.environment import foreign_celery_variables
from worker.errors import IngestError, UsageError

INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="gitiles-ingest", message="%(package)s %(version)s")
def cli() -> None:
    """Git history from Gitiles hosts into Postgres, without a clone.

    With no GITILES_INGEST_DATABASE_URL, commands start a Postgres and a Redis of their own.

    \b
    Example:
      gitiles-ingest ingest https://go.googlesource.com/example
      gitiles-ingest sql "SELECT sha, subject FROM git.commits LIMIT 5"
    """


for command in (
    ingest.ingest,
    ingest.enqueue,
    ingest.retry,
    ingest.forget,
    processes.worker,
    processes.scheduler,
    serving.serve,
    serving.up,
    watch.watch,
    status.status,
    status.failures,
    show.show,
    sql.sql,
    feed.feed,
    verify.verify,
    db.db,
):
    cli.add_command(command)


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
